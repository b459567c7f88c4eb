"""Repeat notices on standard error, for a run with no dashboard."""

import contextlib
import os
import sys
from collections.abc import Sequence

from streamemo.events import UNHEARD_WORDS, Event, Notice, NoticeKind
from streamemo.sinks.outbox import Outbox
from streamemo.text import printable

# Under overload these come for hundreds of streams, beside one `overload` that speaks for them.
_OVERLOAD = (NoticeKind.AUDIO_DROPPED, NoticeKind.RESUMED, NoticeKind.WORKER_CRASHED)
_LOG_ONLY = (*_OVERLOAD, NoticeKind.BACKGROUND_TALK)  # that is common, and is no fault
MOST_LINES = 1000
MOST_TRACEBACKS = 20  # different ones


def message_line(notice: Notice) -> str:
    return printable(": ".join(filter(None, ("streamemo", notice.stream, notice.message))))


class StderrSink:
    """If nobody reads standard error, lines are dropped. The log still has them."""

    def __init__(self) -> None:
        self._outbox = Outbox(_print, MOST_LINES)
        self._tracebacks: set[str] = set()
        self._skip_causes: set[str] = set()

    def write(self, events: Sequence[Event]) -> None:
        notices = [e for e in events if isinstance(e, Notice)]
        if lines := [message_line(notice) for notice in notices if self._is_told(notice)]:
            self._outbox.offer(lines)
        for traceback in filter(None, (notice.traceback for notice in notices)):
            if traceback not in self._tracebacks and len(self._tracebacks) < MOST_TRACEBACKS:
                self._tracebacks.add(traceback)
                self._outbox.offer(list(map(printable, traceback.splitlines())))

    def _is_told(self, notice: Notice) -> bool:
        if notice.kind in UNHEARD_WORDS:  # once for each cause, of however many calls
            is_new = (cause := notice.message.partition(": ")[2]) not in self._skip_causes
            self._skip_causes.add(cause)
            return is_new
        return not (notice.stream and notice.kind in _LOG_ONLY)

    def close(self) -> None:
        self._outbox.close(timeout_s=1)


def _print(lines: list[str]) -> None:
    with contextlib.suppress(OSError):  # unbuffered: a stalled buffer's lock would block the exit
        os.write(sys.stderr.fileno(), "".join(f"{line}\n" for line in lines).encode())
