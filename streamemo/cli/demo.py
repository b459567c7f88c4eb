"""The `demo` command."""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamemo.cli import use_one_thread
from streamemo.cli.options import EncoderFolder, ModelName, print_message
from streamemo.errors import StreamemoError

if TYPE_CHECKING:
    from streamemo.arrays import Floats
    from streamemo.runner.commands import AnalysisSettings

CALL = Path(__file__).parent.parent / "demo-call.ogg"
TURNS = CALL.with_suffix(".json")  # for each: its start in seconds, who speaks, and what they say
CAPTION = "a synthetic call"
TAGS = {"agent": "1042", "queue": "deliveries"}
ANGRY_S = 12, 24  # the caller's turns that begin between these times
FLOOR_CAPTION = "Demo: every call is spliced from one synthetic voice."
FLOOR_CLIP_S, FLOOR_CLIP_MEGABYTES, FLOOR_SAMPLE = 3600.0, 200, 0.1
NEXT_AFTER_FLOOR = """
Next, try it on your own calls:
  streamemo listen FOLDER --roles caller,agent --log calls.jsonl --clips clips
  streamemo serve calls.jsonl --clips clips"""
NEXT = """
Next, try your own voice, or a folder of your own calls:
  streamemo listen
  streamemo listen FOLDER --roles caller,agent --log calls.jsonl
  streamemo report calls.jsonl -o calls.html"""


def demo(
    model: ModelName = "default",
    encoder_dir: EncoderFolder = None,
    mute: Annotated[bool, typer.Option("--mute", help="Do not play the call's sound.")] = False,
    web: Annotated[
        bool, typer.Option("--web", help="Show a busy floor in the browser console instead.")
    ] = False,
    address: Annotated[
        str | None,
        typer.Argument(metavar="[:PORT]", help="For --web.", show_default="any free port"),
    ] = None,
) -> None:
    """Play a short synthetic call through the monitor, with its sound and captions.

    Example: streamemo demo --web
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

    if address and not web:
        raise StreamemoError("a port is only for --web")
    loaded = load_model(model)
    loaded.features.prepare()
    analysis = AnalysisSettings(loaded, Path(model).name)
    if web:
        return _show_floor(analysis, address or ":0")
    on_screen = sys.stdout.isatty()
    options = FeedOptions(roles=(CALLER, AGENT), realtime=on_screen)
    source = RecordingSource(CALL, options, CALL.name)
    source.modified_s = time.time()  # or the call would date from the installation
    runner = Runner([source], analysis, tagger=Tagger(TAGS))
    if on_screen:
        with contextlib.ExitStack() as stack:
            play = _prepare_sound(stack) if not mute else None
            caption = CAPTION + ", with no speaker to play it" * (not (mute or play))
            outputs.run(runner, None, caption, subtitle=subtitle, on_ready=play or (lambda: None))
    else:
        print_message(f"this is {CAPTION}, by text-to-speech; a terminal shows it with captions")
        outputs.run(runner, outputs.STANDARD_OUTPUT)
    print(NEXT, file=sys.stderr)


def _show_floor(analysis: AnalysisSettings, address: str) -> None:
    """It runs until it is stopped, and leaves nothing behind."""
    import tempfile
    from dataclasses import replace

    from streamemo.cli import outputs
    from streamemo.console.settings import Settings, claimed
    from streamemo.runner.runner import Runner
    from streamemo.sources.synthetic_floor import SyntheticFloor

    analysis = replace(analysis, clip_lifetime_s=FLOOR_CLIP_S, review_share=FLOOR_SAMPLE)
    runner = Runner([SyntheticFloor(*_caller_turns())], analysis)
    with tempfile.TemporaryDirectory() as scratch:
        clips = Path(scratch, "clips")
        settings = Settings(Path(scratch, "console.db"), clips=clips, caption=FLOOR_CAPTION)
        outputs.keep_clips(runner, clips, FLOOR_CLIP_S, FLOOR_CLIP_MEGABYTES)
        with claimed(address, settings) as console:
            print_message("these calls are synthetic, and are analysed live; Ctrl-C stops")
            outputs.run(runner, None, console=console)
    print(NEXT_AFTER_FLOOR, file=sys.stderr)


def _caller_turns() -> tuple[list[Floats], list[Floats], int]:
    """The calm ones, the angry ones, and their sample rate."""
    import soundfile

    samples, rate = soundfile.read(CALL, dtype="float32")
    starts = [round(start_s * rate) for start_s, _, _ in _turns()]
    calm, angry = list["Floats"](), list["Floats"]()
    for (start_s, who, _), start, end in zip(_turns(), starts, [*starts[1:], None], strict=True):
        if who == "Caller":
            (angry if ANGRY_S[0] < start_s < ANGRY_S[1] else calm).append(samples[start:end, 0])
    return calm, angry, rate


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
