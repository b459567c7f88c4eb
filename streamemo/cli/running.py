"""Attach the terminal, the log and the signals to a runner, and run it."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import typer

from streamemo.cli.options import say
from streamemo.events import Event, Notice
from streamemo.runner.runner import SOURCE_ERROR, Runner
from streamemo.sinks.log import LogSink
from streamemo.sinks.messages import MessageSink

SHUTDOWN_S = 25.0
STANDARD_OUTPUT = "-"


def run(runner: Runner, log: str | None, caption: str = "") -> None:
    """`log` is a path, `STANDARD_OUTPUT` or None. The dashboard shows wherever it can."""
    servers = [source.name for source in runner.sources if "://" in source.name]
    log_sink = log and LogSink(None if log == STANDARD_OUTPUT else Path(log), runner.fail)
    on_screen = sys.stdout.isatty() and log != STANDARD_OUTPUT
    # The dashboard would hide a failure, so on a terminal failures are told after it has gone.
    runner.sinks[:0] = [_Failures() if on_screen else MessageSink()]
    _handle_signals(runner)
    if on_screen:
        from streamemo.sinks.dashboard.screen import Dashboard

        caption = " · ".join(filter(None, [caption, *servers, log and f"log: {log}"]))
        dashboard = Dashboard(caption, runner.meters, runner.router.reset_baseline)
        runner.sinks.insert(1, dashboard)
        dashboard.show(runner.stop)
    if log_sink:
        runner.sinks.insert(1 + on_screen, log_sink)

    def announce() -> None:
        if servers and not on_screen:
            say(f"listening on {', '.join(servers)}")

    runner.run(announce)
    if runner.n_failed_sources:
        raise typer.Exit(1)


class _Failures(MessageSink):
    def __init__(self) -> None:
        super().__init__()
        self._held: list[Event] = []

    def write(self, events: Sequence[Event]) -> None:
        kinds = (SOURCE_ERROR, "no_audio")
        self._held += [e for e in events if isinstance(e, Notice) and e.kind in kinds]

    def close(self) -> None:
        super().write(self._held)
        super().close()


def _handle_signals(runner: Runner) -> None:
    """A signal finishes the run in order. Only an output that has stalled can keep it from that."""
    signalled = False

    def stop(_number: int, _frame: FrameType | None) -> None:
        nonlocal signalled
        runner.stop()
        if not signalled:
            signalled = True
            timer = threading.Timer(SHUTDOWN_S, _give_up)
            timer.daemon = True
            timer.start()

    for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # nohup
            signal.signal(number, stop)


def _give_up() -> None:
    threading.Timer(1, os._exit, [1]).start()  # standard error may be what has stalled
    os.write(2, b"streamemo: the output has stalled, so the last events were not written\n")
