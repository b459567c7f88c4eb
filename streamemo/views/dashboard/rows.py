"""A row of the dashboard for each call, the most urgent first."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from streamemo.calls.call_record import CallRecord
from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.calls.unanalysed_time import describe_unanalysed
from streamemo.status import Meter
from streamemo.tags import name_parts
from streamemo.text import printable


@dataclass(frozen=True, slots=True)
class Row:
    """`record` is the stream that stands for its call."""

    call: CallRecord
    record: StreamRecord
    position_s: float
    meter: Meter | None

    @property
    def name_parts(self) -> list[str]:
        call_id = " ".join(filter(None, (self.record.first.node, self.call.name)))
        return list(map(printable, name_parts(self.call.tags, call_id)))

    @property
    def is_alerting(self) -> bool:
        return self.record.is_alerting(self.position_s)

    @property
    def is_stopped(self) -> bool:
        """Whether any of it is live, but not being analysed just now."""
        return any(s.is_live and s.coverage.stopped_at_s is not None for s in self.call.streams)

    @property
    def gap(self) -> str:
        """How much of it was not analysed, if that is worth telling."""
        own_s = self.record.coverage.unanalysed_s(self.position_s)
        return describe_unanalysed(max(own_s, self.call.unanalysed_s))

    @property
    def is_live(self) -> bool:
        """A caller who is on hold may have no open stream, while the agent has."""
        return any(stream.is_live for stream in self.call.streams)

    def matches(self, search: str) -> bool:
        """Whether each word is found in its names, or among its tags written as `key=value`."""
        first = self.record.first
        tags = (f"{key}={value}" for key, value in self.call.tags.items())
        text = " ".join([*tags, *filter(None, (first.call, first.stream, first.node))]).casefold()
        return all(word in text for word in search.casefold().split())


def rank(table: CallTable, meters: Mapping[str, Meter], now: datetime) -> list[Row]:
    """Live calls, most urgent first, then those that ended, any with alerts first.

    An agent's side has no row of its own.
    """
    rows = []
    for call in table.calls():
        streams = [stream for stream in reversed(call.streams) if not stream.is_left_out]
        if sides := [_row(call, stream, meters, now) for stream in streams]:
            rows.append(min(sides, key=_urgency) if len(sides) > 1 else sides[0])
    ended = [row for row in reversed(rows) if not row.is_live]
    live = sorted((row for row in rows if row.is_live), key=_urgency)
    return live + sorted(ended, key=lambda row: not row.call.n_alerts)


def _row(call: CallRecord, stream: StreamRecord, meters: Mapping[str, Meter], now: datetime) -> Row:
    if not stream.is_live:
        return Row(call, stream, stream.position_s, None)
    meter = meters.get(stream.first.stream or "")
    position_s = meter.position_s if meter else stream.position_s + stream.silent_s(now)
    return Row(call, stream, position_s, meter)


def _urgency(row: Row) -> tuple[bool, bool, int, bool]:
    """Anger is taken in whole seconds, so that calm calls keep their places."""
    record = row.record
    recent_s = record.recent.seconds(row.position_s) if record.recent else 0.0
    is_stopped = record.coverage.stopped_at_s is not None
    return not record.is_live, not row.is_alerting, -int(recent_s), not is_stopped
