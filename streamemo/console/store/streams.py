"""Streams' events as they are stored, and folded into calls again."""

import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.console.store.database import IN_LIST, Database, to_json
from streamemo.events import Event, parse_events


def stream_id(first: Event) -> str:
    """It begins with the time, so that new rows go at the end of each index."""
    time_s = first.time.timestamp() if first.time else 0.0
    digest = hashlib.sha256(to_json([first.node, first.stream, time_s]).encode()).hexdigest()
    return f"{int(time_s):x}{digest[:12]}"


def has_stream(db: Database, stream: str) -> bool:
    return bool(db.execute("SELECT 1 FROM streams WHERE id = ?", [stream]).fetchone())


def read_lines(db: Database, stream: str) -> list[bytes]:
    pieces = db.execute("SELECT lines FROM events WHERE stream = ? ORDER BY id", [stream])
    return [line for (piece,) in pieces for line in zlib.decompress(piece).split(b"\n")]


def append_lines(db: Database, stream: str, lines: list[bytes], *, is_last: bool) -> None:
    if is_last:  # they compress far better together
        lines = read_lines(db, stream) + lines
        db.execute("DELETE FROM events WHERE stream = ?", [stream])
    piece = zlib.compress(b"\n".join(lines), 1)
    db.execute("INSERT INTO events (stream, lines) VALUES (?, ?)", [stream, piece])


@dataclass
class Fold:
    table: CallTable = field(default_factory=CallTable)
    records: dict[str, StreamRecord] = field(default_factory=dict)  # by the streams' ids
    ids: dict[StreamRecord, str] = field(default_factory=dict)
    events: dict[str, list[Event]] = field(default_factory=dict)


def fold_streams(db: Database, ids: Iterable[str], *, skim: bool) -> Fold:
    fold = Fold()
    query = f"SELECT id FROM streams WHERE id {IN_LIST} ORDER BY first_time, rowid"
    for (stream,) in db.execute(query, [to_json(list(ids))]).fetchall():
        events, record = parse_events(read_lines(db, stream), skim), None
        fold.events[stream] = sorted(events, key=attrgetter("time"))  # a log may be named late
        for event in fold.events[stream]:
            record = fold.table.add(event)
        if record:
            fold.records[stream] = record
            fold.ids.setdefault(record, stream)
    return fold
