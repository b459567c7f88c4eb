"""Store events by their streams. An event that is read twice is stored once."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from streamemo.calls.call_table import STALE_S
from streamemo.console.store import streams
from streamemo.console.store.call_rows import refold
from streamemo.console.store.database import IN_LIST, Database, to_json, transaction
from streamemo.console.store.erasure import delete_calls
from streamemo.events import Event, StreamEnd, StreamStart, Utterance, run_of
from streamemo.readers.bookmark import Place

STREAMS_IN_A_FOLD = 1000

Key = tuple[str, str, str]  # a node, a run and a stream's name


@dataclass(slots=True, eq=False)
class _Stream:
    id: str
    first: Event  # that this process has seen
    last_time: float
    is_open: bool = True
    lines: list[bytes] = field(default_factory=list)  # to be stored
    stored: set[bytes] | None = None  # read only when an event may be a repeat


class Indexer:
    """Events wait in memory until `flush` stores them, with the readers' places, in one step."""

    def __init__(self, db: Database) -> None:
        self._db = db
        db.execute("PRAGMA synchronous = NORMAL")  # what a power cut loses is read again
        self.places = {row[0]: Place(*row) for row in db.execute("SELECT * FROM places")}
        self._streams: dict[Key, _Stream] = {}  # those that were met since the last flush
        self._grown: dict[str, _Stream] = {}
        self._changed: set[str] = set()  # by more than an utterance
        self._lost: set[str] = set()
        self._erased: set[Key] = set()  # whose events are being passed over

    def add(self, line: bytes, event: Event) -> str | None:
        """Its stream's id, unless it is a repeat or is about no stream."""
        if event.stream is None or event.time is None:
            return None
        key, time_s = (event.node or "", run_of(event), event.stream), event.time.timestamp()
        if self._is_erased(key, event):
            return None
        stream, line = self._streams.get(key), line.strip()
        if stream is None or isinstance(event, StreamStart):
            stream = self._streams[key] = self._find(key, event, time_s)
        if time_s <= stream.last_time and self._has(stream, line):
            return None
        if not (stream.last_time and stream.is_open and isinstance(event, Utterance)):
            self._changed.add(stream.id)
        stream.last_time = max(stream.last_time, time_s)
        # One that was taken for lost is alive after all if it is heard again.
        stream.is_open |= isinstance(event, Utterance) and time_s == stream.last_time
        stream.is_open &= not isinstance(event, StreamEnd)
        stream.lines.append(line)
        self._grown[stream.id] = stream
        return stream.id

    def lose(self, ids: Iterable[str]) -> None:
        """Their monitor seems to have died."""
        self._lost.update(ids)

    def flush(self, places: Iterable[Place], is_up_to_date: bool) -> None:
        """If it fails, nothing is lost, and it can be tried again."""
        moved = {p.source: p for p in places if self.places.get(p.source) != p}
        with transaction(self._db):
            for stream in self._grown.values():
                self._store(stream)
            self._db.executemany("REPLACE INTO places VALUES (?, ?, ?)", moved.values())
            refold(self._db, [*self._changed, *(self._close_stale() if is_up_to_date else ())])
        self.places |= moved
        self._streams, self._grown, self._changed, self._lost = {}, {}, set(), set()

    def open_streams(self) -> list[tuple[str, list[bytes]]]:
        """Their ids and lines, with those of their calls' other streams. The oldest come first."""
        rows = self._db.execute(
            """SELECT id FROM streams WHERE call IN (SELECT call FROM streams WHERE is_open)
            ORDER BY first_time, rowid"""
        )
        return [(stream, streams.read_lines(self._db, stream)) for (stream,) in rows.fetchall()]

    def _is_erased(self, key: Key, event: Event) -> bool:
        if isinstance(event, StreamStart):
            query = "SELECT 1 FROM erased WHERE stream = ?"
            is_erased = self._db.execute(query, [streams.stream_id(event)]).fetchone()
            (self._erased.add if is_erased else self._erased.discard)(key)
        is_erased = key in self._erased
        if isinstance(event, StreamEnd):
            self._erased.discard(key)
        return is_erased

    def _find(self, key: Key, event: Event, time_s: float) -> _Stream:
        query = "SELECT id, last_time, is_open FROM streams WHERE "
        if isinstance(event, StreamStart):
            if known := self._grown.get(new_id := streams.stream_id(event)):
                return known
            row = self._db.execute(query + "id = ?", [new_id]).fetchone()
        else:
            query += "node = ? AND run = ? AND name = ? AND first_time <= ?"
            row = self._db.execute(f"{query} ORDER BY first_time DESC", [*key, time_s]).fetchone()
        if row is None:
            return _Stream(streams.stream_id(event), event, 0.0, stored=set())
        return _Stream(row["id"], event, row["last_time"], bool(row["is_open"]))

    def _has(self, stream: _Stream, line: bytes) -> bool:
        if stream.stored is None:
            stream.stored = set(streams.read_lines(self._db, stream.id))
        return line in stream.stored or line in stream.lines

    def _store(self, stream: _Stream) -> None:
        first = stream.first
        start = first if isinstance(first, StreamStart) else None
        self._db.execute(
            """INSERT INTO streams VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, NULL)
            ON CONFLICT DO UPDATE SET last_time = excluded.last_time, is_open = excluded.is_open""",
            [
                *(stream.id, first.node or "", run_of(first), first.stream),
                first.call or first.stream,
                start and start.continues,
                start and start.file and f"{start.file.url}#{start.file.stream}",
                first.time and first.time.timestamp(),
                *(stream.last_time, stream.is_open),
            ],
        )
        streams.append_lines(self._db, stream.id, stream.lines, is_last=not stream.is_open)

    def _close_stale(self) -> list[str]:
        closed = self._db.execute(
            f"""UPDATE streams SET is_open = FALSE
            WHERE is_open AND (last_time < ? OR +id {IN_LIST}) RETURNING id""",
            [time.time() - STALE_S, to_json(self._lost.difference(self._grown))],
        )
        return [stream for (stream,) in closed]


def clear_index(db: Database) -> None:
    """Forget all that the logs can give again, except the calls that somebody has acted on."""
    with transaction(db):
        untouched = "SELECT id FROM calls EXCEPT SELECT call FROM cases WHERE revision"
        delete_calls(db, [call for (call,) in db.execute(untouched)])
        db.execute("DELETE FROM places")
        kept = [stream for (stream,) in db.execute("SELECT stream FROM calls")]
        for first in range(0, len(kept), STREAMS_IN_A_FOLD):
            refold(db, kept[first : first + STREAMS_IN_A_FOLD])
