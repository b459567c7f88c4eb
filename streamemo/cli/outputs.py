"""Attach the terminal, the log and the signals to a runner, and run it."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import typer

from streamemo.cli.options import say
from streamemo.errors import SinkError, StreamemoError
from streamemo.events import Event, Notice, NoticeKind
from streamemo.runner.runner import INCOMPLETE, Runner
from streamemo.sinks.log import LogSink
from streamemo.sinks.stderr import MOST_LINES, MessageSink

SHUTDOWN_S = 30.0
STANDARD_OUTPUT = "-"


def run(runner: Runner, log: str | None, caption: str = "") -> None:
    """`log` is a path, `STANDARD_OUTPUT` or None. The dashboard shows wherever it can."""
    servers = [source.name for source in runner.sources if "://" in source.name]
    has_other_outputs = bool(runner.sinks)
    log_sink = log and LogSink(None if log == STANDARD_OUTPUT else Path(log), runner.fail)
    on_screen = sys.stdout.isatty() and log != STANDARD_OUTPUT
    # The dashboard would hide a failure, so on a terminal failures are told after it has gone.
    runner.sinks[:0] = [_Failures() if on_screen else MessageSink()]
    _handle_signals(runner, log_sink or None)
    if on_screen:
        from streamemo.views.dashboard.screen import Dashboard

        caption = " · ".join(filter(None, [caption, *servers, log and f"log: {log}"]))
        dashboard = Dashboard(caption, runner.meters, runner.router.reset_baseline)
        runner.sinks.insert(1, dashboard)
        dashboard.show(runner.stop)
    if log_sink:
        runner.sinks.insert(1 + on_screen, log_sink)

    def announce() -> None:
        if servers and not on_screen:
            say(f"listening on {', '.join(servers)}")

    try:
        runner.run(announce)
    except BrokenPipeError:
        # `listen call.wav | head` has all that it wants. Anything else has been cut short.
        if has_other_outputs or not all(source.recorded for source in runner.sources):
            raise SinkError(
                "the program that read the events has gone; monitoring has stopped"
            ) from None
    if runner.is_incomplete:
        raise typer.Exit(1)


class _Failures(MessageSink):
    def __init__(self) -> None:
        super().__init__()
        self._held: deque[Event] = deque(maxlen=MOST_LINES)

    def write(self, events: Sequence[Event]) -> None:
        kinds = (
            *INCOMPLETE,
            NoticeKind.NO_AUDIO,
            NoticeKind.WEBHOOK_FAILED,
            NoticeKind.EVENTS_DROPPED,
        )
        self._held += [e for e in events if isinstance(e, Notice) and e.kind in kinds]

    def close(self) -> None:
        super().write(self._held)
        super().close()


def _handle_signals(runner: Runner, log: LogSink | None) -> None:
    """A signal finishes the run in order. Only an output that has stalled can keep it from that."""
    signalled = False
    terminals = [descriptor for descriptor in range(3) if os.isatty(descriptor)]

    def stop(_number: int, _frame: FrameType | None) -> None:
        nonlocal signalled
        runner.stop()
        if not signalled:
            signalled = True
            timer = threading.Timer(SHUTDOWN_S, _give_up)
            timer.daemon = True
            timer.start()

    def hang_up(number: int, frame: FrameType | None) -> None:
        if not all(map(os.isatty, terminals)):  # a microphone must not outlive its window
            runner.fail(StreamemoError("the terminal has closed; monitoring has stopped"))
            stop(number, frame)
        elif log:
            log.reopen()

    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), stop)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, hang_up)


def _give_up() -> None:
    threading.Timer(1, os._exit, [1]).start()  # standard error may be what has stalled
    os.write(2, b"streamemo: the output has stalled, so the last events were not written\n")
