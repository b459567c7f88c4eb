"""What the console reads its events from: logs, NATS or a pipe. Each has a thread."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamemo.console.rendering import describe_moment
from streamemo.errors import StreamemoError
from streamemo.events import Event
from streamemo.readers.bookmark import Bookmark, Place
from streamemo.readers.events import read_events
from streamemo.readers.log_order import oldest_first, rotated_beside
from streamemo.status import LOST_AFTER_S
from streamemo.text import is_url, without_credentials

Batch = list[tuple[bytes, Event]]
Warn = Callable[[str], None]


@dataclass(eq=False)
class Input:
    name: str
    read: Callable[[Bookmark, Warn], Iterator[Batch]]
    is_pipe: bool = False  # it has no past to catch up with, and is alive until it ends
    is_rotated: bool = False  # nothing is expected to write to it
    bookmark: Bookmark = field(default_factory=lambda: Bookmark({}))
    error: str | None = None
    has_ended: bool = False

    @property
    def is_alive(self) -> bool:
        is_heard = self.is_pipe or time.time() - self.bookmark.heard_s < LOST_AFTER_S
        return is_heard and not (self.has_ended or self.is_rotated)


# A batch and the place after it, or the error that ended the input. No batch means up to date.
Arrival = tuple[Input, Batch | BaseException, Place | None]


def named_inputs(names: Sequence[str]) -> list[Input]:
    """Oldest first, so that a call that spans a rotation is read from its start."""

    rotated = {copy for name in names for copy in rotated_beside([name])}

    def make(name: str) -> Input:
        if not (is_url(name) or name == "-" or Path(name).exists()):
            raise StreamemoError(f"cannot read the log {without_credentials(name)}: it is missing")
        if Path(name).is_dir():
            raise StreamemoError(f"cannot read the log {name}: it is a directory; name its logs")
        return Input(
            without_credentials(name),
            lambda bookmark, warn: read_events(name, follow=True, warn=warn, bookmark=bookmark),
            is_pipe=not (is_url(name) or Path(name).is_file()),
            is_rotated=name.endswith(".gz") or name in rotated,
        )

    return [make(log.name) for log in oldest_first(names)]


def start_reading(inputs: Sequence[Input], arrivals: queue.Queue[Arrival], warn: Warn) -> None:
    """They catch up one after another, and are then followed all at once."""
    turn = threading.Semaphore()

    def read(source: Input) -> None:
        has_turn = True
        try:
            for batch in _from_the_start(source, warn):
                arrivals.put((source, batch, source.bookmark.place))
                if has_turn and not batch:
                    has_turn = False
                    turn.release()
        except BaseException as error:
            arrivals.put((source, error, None))
        if has_turn:
            turn.release()
        source.has_ended = True

    def start_each() -> None:
        for source in inputs:
            turn.acquire()
            threading.Thread(target=read, args=[source], daemon=True).start()

    threading.Thread(target=start_each, daemon=True).start()


def blind_spots(inputs: Sequence[Input]) -> list[str]:
    """Why live calls may be going unseen."""
    problems = [f"Events are not being read: {each.error}." for each in inputs if each.error]
    for source in inputs:
        if not (source.is_alive or source.is_rotated or source.error):
            heard_s = source.bookmark.heard_s
            since = f" since {describe_moment(heard_s)}" if heard_s else ""
            problems.append(f"No monitor is heard: nothing has come from {source.name}{since}.")
    if not (problems or any(source.is_alive for source in inputs)):
        problems.append("No monitor is heard: these are old logs.")
    return problems


def _from_the_start(source: Input, warn: Warn) -> Iterator[Batch]:
    if source.is_pipe:
        yield []
    yield from source.read(source.bookmark, warn)
