"""The `demo` command."""

import sys
from pathlib import Path

from streamemo.cli import use_one_thread
from streamemo.cli.options import EncoderFolder, ModelName, print_message

CALL = Path(__file__).parent.parent / "demo-call.ogg"
CAPTION = "a synthetic call, by text-to-speech"


def demo(model: ModelName = "default", encoder_dir: EncoderFolder = None) -> None:
    """Play a short synthetic call through the monitor.

    Example: streamemo demo --model classic
    """
    use_one_thread()
    from streamemo.cli import outputs
    from streamemo.model.loading import load_model
    from streamemo.runner.commands import AnalysisSettings
    from streamemo.runner.runner import Runner
    from streamemo.sources.options import AGENT, CALLER, FeedOptions
    from streamemo.sources.recordings.source import RecordingSource

    loaded = load_model(model)
    loaded.features.prepare()
    on_screen = sys.stdout.isatty()
    source = RecordingSource(
        CALL, FeedOptions(roles=(CALLER, AGENT), realtime=on_screen), CALL.name
    )
    runner = Runner([source], AnalysisSettings(loaded, Path(model).name))
    if not on_screen:
        print_message(f"this is {CAPTION}")
    outputs.run(runner, None if on_screen else outputs.STANDARD_OUTPUT, CAPTION)
