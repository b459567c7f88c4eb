"""The `demo` command."""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamemo.cli import use_one_thread
from streamemo.cli.options import EncoderFolder, ModelName, print_message
from streamemo.cli.words_options import Words, WordsModel, words_settings
from streamemo.errors import StreamemoError

if TYPE_CHECKING:
    from streamemo.arrays import Floats
    from streamemo.runner.commands import AnalysisSettings
    from streamemo.words.worker import WordsSettings

CALL = Path(__file__).parent.parent / "demo-call.ogg"
COLD_CALL = CALL.with_stem("demo-cold-call")
CALLS = (CALL, COLD_CALL)
CAPTION = "two synthetic calls"
TONE_ALONE = "Tone alone cannot catch this caller. Try: streamemo demo --words"
N_SEATS, N_SEATS_WITH_WORDS = 24, 6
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
    words: Words = False,
    words_model: WordsModel = None,
    web: Annotated[
        bool, typer.Option("--web", help="Show a busy floor in the browser console instead.")
    ] = False,
    address: Annotated[
        str | None,
        typer.Argument(metavar="[:PORT]", help="For --web.", show_default="any free port"),
    ] = None,
) -> None:
    """Play two synthetic callers through the monitor: one is heated, and one is cold.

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
    if words_model and not words:
        raise StreamemoError("--words-model needs --words")
    loaded = load_model(model)
    loaded.features.prepare()
    analysis = AnalysisSettings(loaded, Path(model).name)
    transcription = words_settings([], words_model, n_workers=1) if words else None
    if web:
        return _show_floor(analysis, transcription, address or ":0")
    on_screen = sys.stdout.isatty()
    options = FeedOptions(roles=(CALLER, AGENT), realtime=on_screen)
    sources = [RecordingSource(call, options, call.name) for call in CALLS]
    for source in sources:
        source.modified_s = time.time()  # or the call would date from the installation
    runner = Runner(sources, analysis, tagger=Tagger(TAGS), words=transcription)
    if on_screen:
        with contextlib.ExitStack() as stack:
            play = _prepare_sound(stack) if not mute else None
            caption = CAPTION + ", with no speaker to play them" * (not (mute or play))
            outputs.run(
                runner,
                None,
                caption,
                subtitle=partial(subtitle, has_words=words),
                on_ready=play or (lambda: None),
            )
    else:
        print_message(f"these are {CAPTION}, by text-to-speech; a terminal adds captions")
        outputs.run(runner, outputs.STANDARD_OUTPUT)
    print(f"\n{TONE_ALONE.replace('this', 'the second')}" * (not words) + NEXT, file=sys.stderr)


def _show_floor(analysis: AnalysisSettings, words: WordsSettings | None, address: str) -> None:
    """It runs until it is stopped, and leaves nothing behind."""
    import tempfile
    from dataclasses import replace

    from streamemo.cli import outputs
    from streamemo.console.settings import Settings, claimed
    from streamemo.runner.runner import Runner
    from streamemo.sources.synthetic_floor import SyntheticFloor

    analysis = replace(analysis, clip_lifetime_s=FLOOR_CLIP_S, review_share=FLOOR_SAMPLE)
    turns, rate = _caller_turns(CALL)
    calm = [turn for start_s, turn in turns.items() if not ANGRY_S[0] < start_s < ANGRY_S[1]]
    angry = [turn for start_s, turn in turns.items() if ANGRY_S[0] < start_s < ANGRY_S[1]]
    cold = list(_caller_turns(COLD_CALL)[0].values())
    floor = SyntheticFloor(calm, angry, cold, rate, N_SEATS_WITH_WORDS if words else N_SEATS)
    runner = Runner([floor], analysis, paced=True, words=words)
    with tempfile.TemporaryDirectory() as scratch:
        clips = Path(scratch, "clips")
        settings = Settings(Path(scratch, "console.db"), clips=clips, caption=FLOOR_CAPTION)
        outputs.keep_clips(runner, clips, FLOOR_CLIP_S, FLOOR_CLIP_MEGABYTES)
        with claimed(address, settings) as console:
            print_message("these calls are synthetic, and are analysed live; Ctrl-C stops")
            outputs.run(runner, None, console=console)
    print(NEXT_AFTER_FLOOR, file=sys.stderr)


def _caller_turns(call: Path) -> tuple[dict[float, Floats], int]:
    """By their starts; and their sample rate."""
    import soundfile

    samples, rate = soundfile.read(call, dtype="float32")
    starts = [round(start_s * rate) for start_s, _, _ in _turns(call)]
    turns = zip(_turns(call), starts, [*starts[1:], None], strict=True)
    return {at_s: samples[a:b, 0] for (at_s, who, _), a, b in turns if who == "Caller"}, rate


def subtitle(call_name: str, position_s: float, has_words: bool = False) -> str:
    turns = _turns(call := CALL.with_name(call_name))
    if call == COLD_CALL and position_s >= turns[-1][0] and not has_words:
        return TONE_ALONE
    begun = [f"{who}: “{words}”" for start_s, who, words in turns if start_s <= position_s]
    return begun[-1] if begun else ""


@cache
def _turns(call: Path) -> list[tuple[float, str, str]]:
    """For each: its start in seconds, who speaks, and what they say."""
    return list(json.loads(call.with_suffix(".json").read_text("utf-8")))


def _prepare_sound(stack: contextlib.ExitStack) -> Callable[[], None] | None:
    """What starts the sound, if there is a speaker. `stack` stops it."""
    import numpy as np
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
    calls = [soundfile.read(call, dtype="float32") for call in CALLS]
    sound = np.concatenate([soxr.resample(x.sum(axis=1), rate, device_rate) for x, rate in calls])
    stack.callback(sounddevice.stop)

    def play() -> None:
        with contextlib.suppress(sounddevice.PortAudioError):
            sounddevice.play(sound, device_rate, latency="high")

    return play
