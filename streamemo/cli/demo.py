"""The `demo` command."""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli import use_one_thread
from streamemo.cli.options import EncoderFolder, ModelName, print_message

CALL = Path(__file__).parent.parent / "demo-call.ogg"
TURNS = CALL.with_suffix(".json")  # for each: its start in seconds, who speaks, and what they say
CAPTION = "a synthetic call"
TAGS = {"agent": "1042", "queue": "deliveries"}
NEXT = """
Next, try your own voice, or a folder of your own calls:
  streamemo listen
  streamemo listen FOLDER --roles caller,agent --log calls.jsonl
  streamemo report calls.jsonl -o calls.html"""


def demo(
    model: ModelName = "default",
    encoder_dir: EncoderFolder = None,
    mute: Annotated[bool, typer.Option("--mute", help="Do not play the call's sound.")] = False,
) -> None:
    """Play a short synthetic call through the monitor, with its sound and captions.

    Example: streamemo demo --model classic
    """
    use_one_thread()
    from streamemo.cli import outputs
    from streamemo.events import AGENT, CALLER
    from streamemo.model.loading import load_model
    from streamemo.runner.commands import AnalysisSettings
    from streamemo.runner.runner import Runner
    from streamemo.sources.options import FeedOptions
    from streamemo.sources.recordings.source import RecordingSource
    from streamemo.tagging.tagger import Tagger

    loaded = load_model(model)
    loaded.features.prepare()
    on_screen = sys.stdout.isatty()
    options = FeedOptions(roles=(CALLER, AGENT), realtime=on_screen)
    source = RecordingSource(CALL, options, CALL.name)
    source.modified_s = time.time()  # or the call would date from the installation
    runner = Runner([source], AnalysisSettings(loaded, Path(model).name), tagger=Tagger(TAGS))
    if on_screen:
        with contextlib.ExitStack() as stack:
            play = _prepare_sound(stack) if not mute else None
            caption = CAPTION + ", with no speaker to play it" * (not (mute or play))
            outputs.run(runner, None, caption, subtitle=subtitle, on_ready=play or (lambda: None))
    else:
        print_message(f"this is {CAPTION}, by text-to-speech; a terminal shows it with captions")
        outputs.run(runner, outputs.STANDARD_OUTPUT)
    print(NEXT, file=sys.stderr)


def subtitle(position_s: float) -> str:
    begun = [f"{who}: “{words}”" for start_s, who, words in _turns() if start_s <= position_s]
    return begun[-1] if begun else ""


@cache
def _turns() -> list[tuple[float, str, str]]:
    return list(json.loads(TURNS.read_text("utf-8")))


def _prepare_sound(stack: contextlib.ExitStack) -> Callable[[], None] | None:
    """What starts the sound, if there is a speaker. `stack` stops it."""
    import soundfile
    import soxr

    try:
        import sounddevice
    except OSError:  # there is no PortAudio
        return None
    try:
        device_rate = sounddevice.query_devices(kind="output")["default_samplerate"]
        sounddevice.check_output_settings(channels=1, samplerate=device_rate)
    except sounddevice.PortAudioError, ValueError:
        return None
    samples, rate = soundfile.read(CALL, dtype="float32")
    sound = soxr.resample(samples.sum(axis=1), rate, device_rate)
    stack.callback(sounddevice.stop)

    def play() -> None:
        with contextlib.suppress(sounddevice.PortAudioError):
            sounddevice.play(sound, device_rate, latency="high")

    return play
