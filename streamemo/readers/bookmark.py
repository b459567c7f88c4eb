"""How far a reader has come, so that a later one need not read it all again."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from gzip import GzipFile
from typing import IO, NamedTuple

CHECKED_BYTES = 1024


class Place(NamedTuple):
    source: str  # a log goes by its first line, which stays with it through rotation
    position: int
    check: str = ""  # differs if what comes before the position has changed, as erasure makes it


@dataclass
class Bookmark:
    """A reader goes on from what was `saved`, and sets `place` before it gives each batch."""

    saved: Mapping[str, Place]
    open_starts: Sequence[bytes] = ()  # of the streams that had not ended by then
    place: Place | None = None
    has_resumed: bool = False
    heard_s: float = 0.0  # when a monitor that writes to the source last showed life

    def resume(self, log: IO[bytes] | GzipFile) -> None:
        saved = self.saved.get(source_of(log))
        if saved and _check(log, saved.position) == saved.check:
            self.has_resumed = True
        else:
            log.seek(0)

    def mark(self, log: IO[bytes], position: int) -> None:
        reached = log.tell()
        self.place = Place(source_of(log), position, _check(log, position))
        log.seek(reached)


def source_of(log: IO[bytes] | GzipFile) -> str:
    log.seek(0)
    return hashlib.sha256(log.readline(CHECKED_BYTES)).hexdigest()


def _check(log: IO[bytes] | GzipFile, position: int) -> str:
    """It leaves the log at `position`."""
    log.seek(start := max(position - CHECKED_BYTES, 0))
    return hashlib.sha256(log.read(position - start)).hexdigest()
