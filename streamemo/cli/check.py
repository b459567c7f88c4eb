"""`listen --check`: wait for one call, and say in plain words what arrived."""

import threading
import time
from collections.abc import Sequence

from streamemo.cli.check_report import FeedCheck
from streamemo.cli.options import print_message
from streamemo.cli.signals import handle_signals
from streamemo.runner.commands import AnalysisSettings
from streamemo.runner.runner import Runner
from streamemo.sources.source import Source, SourceKind
from streamemo.tagging.tagger import Tagger
from streamemo.text import printable

POLL_S = 0.1


def check_sources(
    sources: Sequence[Source], settings: AnalysisSettings, tagger: Tagger, wait_s: float
) -> bool:
    """Whether all is well. No event leaves the process, so nothing is logged, posted or kept."""
    runner, check = Runner(sources, settings, tagger=tagger), FeedCheck()
    runner.sinks.append(check)
    runner.watch_frames = check.watch
    handle_signals(runner, None)
    has_finished = threading.Event()

    def stop_when_seen() -> None:
        deadline_s = time.monotonic() + wait_s
        while not has_finished.wait(POLL_S):
            if check.has_seen_enough(is_late=time.monotonic() > deadline_s):
                runner.stop()

    def begin() -> None:
        if names := [source.name for source in sources if source.kind is SourceKind.SERVER]:
            print_message(f"listening on {', '.join(names)}")
        if any(source.kind is not SourceKind.FILE for source in sources):
            print_message(f"waiting up to {wait_s:g} s: place a call, and speak as the caller")
        threading.Thread(target=stop_when_seen, daemon=True).start()

    try:
        runner.run(begin)
    finally:
        has_finished.set()
    lines, is_well = check.report([line for source in sources for line in source.advice()])
    print("\n".join(map(printable, lines)))
    return is_well
