"""Parse the lines of a log or a NATS stream as events, and tell of those that are not."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from streamemo.calls.call_table import CallTable
from streamemo.errors import SinkError
from streamemo.events import Event, NewerEvent, parse_event, parse_events
from streamemo.readers import log
from streamemo.readers.bookmark import Bookmark
from streamemo.readers.log_order import oldest_first
from streamemo.text import is_url, without_credentials

MOST_WARNINGS = 5


def read_events(
    where: str, *, follow: bool, warn: Callable[[str], None], bookmark: Bookmark | None = None
) -> Iterator[list[tuple[bytes, Event]]]:
    """Batches of lines with their events. An empty batch says that there is no more for now."""
    return parse_batches(where, _read_lines(where, follow, warn, bookmark), warn, bookmark)


def parse_batches(
    name: str,
    batches: Iterator[list[bytes]],
    warn: Callable[[str], None],
    bookmark: Bookmark | None = None,
) -> Iterator[list[tuple[bytes, Event]]]:
    for lines, events in _Parser(name, warn).parse(batches, bookmark):
        yield list(zip(lines, events, strict=True))


def fold_logs(names: Sequence[str], table: CallTable, warn: Callable[[str], None]) -> int:
    """Add every event to the table, skimmed. Returns how many lines were not events."""
    n_skipped, add = 0, table.add
    for name, copy_of in oldest_first(names):
        parser, batches = _Parser(name, warn, skim=True), _read_lines(name, False, warn)
        if copy_of:
            batches = log.without_shared_start(batches, copy_of)
        for _, events in parser.parse(batches):
            for event in events:
                add(event)
        table.end_log()
        n_skipped += parser.n_skipped
    return n_skipped


def _read_lines(
    where: str, follow: bool, warn: Callable[[str], None], bookmark: Bookmark | None = None
) -> Iterator[list[bytes]]:
    if not is_url(where):
        return log.read_lines(Path(where), follow, bookmark)
    from streamemo.readers import nats

    return nats.read_lines(where, follow, warn, bookmark)


class _Parser:
    """It warns of the first few bad lines, once an event has shown that this is a log at all."""

    def __init__(self, where: str, warn: Callable[[str], None], skim: bool = False) -> None:
        self.n_skipped = 0
        self._name, self._warn, self._skim = without_credentials(where), warn, skim
        self._n_lines, self._has_events = 0, False
        self._untold: list[str] = []

    def parse(
        self, batches: Iterator[list[bytes]], bookmark: Bookmark | None = None
    ) -> Iterator[tuple[list[bytes], list[Event]]]:
        for lines in batches:
            refusal = None
            try:
                good, events = lines, parse_events(lines, self._skim)
            except ValueError, RecursionError:
                good, events, refusal = self._one_by_one(lines)
            self._n_lines += len(lines)
            self._has_events |= bool(events or (bookmark and bookmark.has_resumed))
            while self._has_events and self._untold:
                self._warn(self._untold.pop(0))
            if self._untold and not lines:
                raise SinkError(
                    f"{self._name} is not an event log: none of its lines is a UTF-8 JSON event"
                )
            if events or not lines:
                yield good, events
            if refusal:
                raise refusal

    def _one_by_one(self, lines: list[bytes]) -> tuple[list[bytes], list[Event], SinkError | None]:
        """It stops at an event of a newer version."""
        good, events = list[bytes](), list[Event]()
        for number, line in enumerate(lines, self._n_lines + 1):
            try:
                if line.strip():
                    events.append(parse_event(line))
                    good.append(line)
            except NewerEvent as error:
                return (
                    good,
                    events,
                    SinkError(f"cannot read line {number} of {self._name}: {error}"),
                )
            except (ValueError, RecursionError) as error:
                self.n_skipped += 1
                if self.n_skipped <= MOST_WARNINGS:
                    self._untold.append(
                        f"line {number} of {self._name} is not an event and was skipped: {error}"
                        + " (any more go unmentioned)" * (self.n_skipped == MOST_WARNINGS)
                    )
        return good, events, None
