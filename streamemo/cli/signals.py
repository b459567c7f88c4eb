"""Finish a run in order on Ctrl-C or SIGTERM, and reopen the log on SIGHUP."""

import os
import signal
import sys
import threading
from types import FrameType

from streamemo.errors import StreamemoError
from streamemo.runner.runner import Runner
from streamemo.sinks.log import LogSink

SHUTDOWN_S = 30.0


def handle_signals(runner: Runner, log: LogSink | None) -> None:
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
            log.touch()

    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), stop)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, hang_up)


def _give_up() -> None:
    threading.Timer(1, os._exit, [1]).start()  # standard error may be what has stalled
    os.write(2, b"streamemo: the output has stalled, so the last events were not written\n")
