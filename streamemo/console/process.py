"""A monitor's own console, in a process apart, so that no browser or query can delay a packet.

It follows the monitor's log, as `serve` does. If there is no log file, it is sent the events.
"""

import contextlib
import multiprocessing
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from streamemo.console.settings import Settings
from streamemo.errors import StreamemoError
from streamemo.events import Event, NoticeKind
from streamemo.processes import CONSOLE_NICENESS, give_way, hold_signals
from streamemo.sinks import Notify
from streamemo.sinks.outbox import Outbox

MOST_WAITING = 200_000  # events
RESTART_S, LONGEST_RESTART_S, STOP_S = 1.0, 60.0, 10.0


class ConsoleProcess:
    """If the console dies, it is started again, and monitoring goes on."""

    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        log: str | None,
        notify: Notify,
        tell: Callable[[str], None],
    ) -> None:
        self._arguments = settings, listener, log, datetime.now(UTC), tell
        self._log, self._notify = log, notify
        self._outbox = Outbox(self._send, MOST_WAITING)
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._is_up, self._closing = threading.Event(), threading.Event()
        self._pipe: Any = None
        self._process: Any = None
        self._is_dropping = False

    def start(self) -> None:
        """Call it once the log exists."""
        self._thread.start()

    def write(self, events: Sequence[Event]) -> None:
        fits = self._log or self._outbox.offer([event.to_json() for event in events])
        if not (fits or self._is_dropping):
            message = "the console is missing events; with --log FILE it would read them later"
            self._notify(NoticeKind.CONSOLE_ERROR, message)
        self._is_dropping = not fits

    def close(self) -> None:
        if self._thread.is_alive():
            self._is_up.wait(STOP_S)
            self._outbox.close(STOP_S)
            self._closing.set()
            self._pipe.close()
            self._thread.join(STOP_S)
            self._process.kill()

    def _supervise(self) -> None:
        context, wait_s = multiprocessing.get_context("spawn"), RESTART_S
        hold_signals()
        while True:
            theirs, self._pipe = context.Pipe(duplex=False)
            self._process = context.Process(target=_run, args=(theirs, *self._arguments))
            self._process.daemon = True
            self._process.start()
            theirs.close()
            self._is_up.set()
            self._process.join()
            self._is_up.clear()
            if not self._closing.is_set():
                message = f"the console stopped (exit code {self._process.exitcode}); restarting it"
                self._notify(NoticeKind.CONSOLE_ERROR, message)
            if self._closing.wait(wait_s):
                return
            wait_s = min(2 * wait_s, LONGEST_RESTART_S)

    def _send(self, lines: list[bytes]) -> None:
        while self._is_up.wait() and not self._closing.is_set():
            try:
                self._pipe.send_bytes(b"\n".join(lines))
                return
            except OSError:
                self._closing.wait(RESTART_S)


def _run(
    pipe: Any,
    settings: Settings,
    listener: socket.socket,
    log: str | None,
    monitor_started: datetime,
    tell: Callable[[str], None],
) -> None:
    """Runs until the monitor closes its end of the pipe, or dies."""
    give_way(CONSOLE_NICENESS)
    from streamemo.console.inputs import Input, named_inputs
    from streamemo.console.server import serve
    from streamemo.readers.events import parse_batches
    from streamemo.readers.log_order import rotated_beside

    stop = threading.Event()

    def batches() -> Iterator[list[bytes]]:
        with contextlib.suppress(EOFError, OSError):
            while True:
                yield pipe.recv_bytes().split(b"\n")
        stop.set()

    try:
        if log:
            inputs = named_inputs([*rotated_beside([log]), log])
            threading.Thread(target=list, args=[batches()], daemon=True).start()
        else:
            inputs = [
                Input("the monitor", lambda _, warn: parse_batches("", batches(), warn), True)
            ]
        serve(settings, listener, inputs, stop, tell, monitor_started=monitor_started)
    except StreamemoError as error:
        tell(str(error))
        raise SystemExit(1) from None
