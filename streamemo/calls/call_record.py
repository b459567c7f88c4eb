"""Put together the streams of each call, on one timeline."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from streamemo.calls.stream_record import StreamRecord
from streamemo.calls.unanalysed_time import UNANALYSED, Span
from streamemo.events import LONGEST_HOLD_S, EndReason, StreamStart, began_of
from streamemo.tags import Tags

LEGS_APART_S = 60.0  # how long after one side of a call has ended another may still begin
MOST_CANDIDATES = 16  # of the calls with one id, the latest that a stream may belong to
_PAUSES = (EndReason.IDLE, EndReason.FORMAT_CHANGED)  # after these, no audio is missed


@dataclass(frozen=True, slots=True)
class CallPart:
    """A stream, and its place in its call."""

    stream: StreamRecord
    offset_s: float
    missed_s: float  # just before it, while the monitor was down or cut off from the call

    @property
    def end_s(self) -> float:
        return self.offset_s + self.stream.position_s

    @property
    def unanalysed_s(self) -> float:
        return self.missed_s + self.stream.coverage.unanalysed_s(self.stream.position_s)

    def spans(self) -> Iterator[Span]:
        """On the call's timeline."""
        yield self.offset_s - self.missed_s, self.offset_s, UNANALYSED
        for start_s, end_s, emotion in self.stream.spans(self.stream.position_s):
            yield self.offset_s + start_s, self.offset_s + end_s, emotion


class CallRecord:
    __slots__ = ("sides", "streams")

    def __init__(self) -> None:
        self.streams: list[StreamRecord] = []
        self.sides: dict[str, list[CallPart]] = {}  # the parts of a side follow one another

    @property
    def n_alerts(self) -> int:
        return sum([stream.n_alerts for stream in self.streams])

    @property
    def cues(self) -> Counter[str] | None:
        """How many it had of each kind, if words were on."""
        heard = [stream for stream in self.streams if stream.has_words]
        return Counter(kind for stream in heard for _, kind in stream.cues) if heard else None

    @property
    def name(self) -> str:
        return self.streams[0].name

    @property
    def began(self) -> datetime | None:
        return began_of(self.streams[0].first)

    @property
    def tags(self) -> Tags:
        """Of all its streams. After a transfer, its first alert's count, or else its last ones."""
        tags = self.streams[0].tags
        for stream in self.streams[1:]:
            tags = tags if stream.tags == tags else {**tags, **stream.tags}
        for stream in self.streams:
            if stream.alerts:
                return {**tags, **stream.alerts[0].tags}
        return tags

    @property
    def tag_versions(self) -> list[Tags]:
        """As they were before and after any transfer."""
        return [self.tags, *(tags for stream in self.streams for tags in stream.tag_versions)]

    @property
    def is_left_out(self) -> bool:
        """It is only an agent's side, whose caller has another id or none."""
        return all(stream.is_left_out for stream in self.streams)

    @property
    def wanted_sides(self) -> list[list[CallPart]]:
        """Those that were not left out on purpose."""
        return [side for side in self.sides.values() if not side[0].stream.is_left_out]

    def time_of(self, emotions: Container[str]) -> float:
        return sum(stream.time_of(emotions) for stream in self.streams)

    @property
    def duration_s(self) -> float:
        return max(part.end_s for side in self.sides.values() for part in side)

    @property
    def unanalysed_s(self) -> float:
        """Of the side that has the most."""
        return max(sum(part.unanalysed_s for part in side) for side in self.sides.values())

    def includes(self, stream: StreamRecord) -> bool:
        """Whether a stream with its id and recording is part of it, and not of another call."""
        if stream.file:
            return True
        side = self.sides.get(stream.side, [])
        if stream.recording:  # the same name again is the same recording, read in another run
            return all(part.stream.first.stream != stream.first.stream for part in side)
        before = side[-1].stream if side else None
        if before and not (before.was_cut and _wait_s(before.spoke_at, stream) > -1):
            return False
        return any(_may_follow(stream, other) for other in self.streams[-MOST_CANDIDATES:])

    def add(self, stream: StreamRecord, earlier: CallPart | None) -> CallPart:
        """`earlier` is the part that the monitor says it goes on from."""
        side = self.sides.setdefault(stream.side, [])
        offset_s = missed_s = 0.0
        if earlier:
            offset_s = earlier.offset_s + max(
                _logged_offset_s(stream) - _logged_offset_s(earlier.stream), 0
            )
        elif self.streams:
            by_clock_s = 0.0 if stream.recording else _wait_s(self.streams[0].first.time, stream)
            offset_s = max(by_clock_s, side[-1].end_s if side else 0)
        if side and not stream.recording:
            end = side[-1].stream.end
            missed_s = 0.0 if end and end.reason in _PAUSES else max(offset_s - side[-1].end_s, 0.0)
        side.append(CallPart(stream, offset_s, missed_s))
        self.streams.append(stream)
        return side[-1]


def group_calls(streams: Iterable[StreamRecord]) -> list[CallRecord]:
    calls: list[CallRecord] = []
    by_id: dict[object, list[CallRecord]] = {}
    placed: dict[StreamRecord | None, tuple[CallRecord, CallPart]] = {}
    ordered = sorted(streams, key=_order)
    continued = {stream.earlier for stream in ordered}
    for stream in ordered:
        call_id, recording = stream.first.call, stream.recording
        key = (call_id, recording) if recording else call_id
        namesakes = by_id.setdefault(key, []) if call_id else []
        call, earlier = placed.get(stream.earlier) or (_find_call(stream, namesakes), None)
        if call is None:
            namesakes.append(call := CallRecord())
            calls.append(call)
        part = call.add(stream, earlier)
        if stream in continued:
            placed[stream] = call, part
    return calls


def _find_call(stream: StreamRecord, namesakes: list[CallRecord]) -> CallRecord | None:
    for call in namesakes[: -MOST_CANDIDATES - 1 : -1]:
        if call.includes(stream):
            return call
    return None


def _order(stream: StreamRecord) -> float:
    """Several monitors' logs are read one after another."""
    return stream.first.time.timestamp() if stream.first.time else 0.0


def _may_follow(stream: StreamRecord, other: StreamRecord) -> bool:
    longest_s = LONGEST_HOLD_S if other.was_cut else LEGS_APART_S
    last_time = other.end.time if other.end else other.spoke_at or other.first.time
    return _wait_s(last_time, stream) < longest_s


def _logged_offset_s(stream: StreamRecord) -> float:
    """Its offset as its monitor knew it, which is from the first stream that the monitor had."""
    return (stream.first.offset or 0.0) if isinstance(stream.first, StreamStart) else 0.0


def _wait_s(since: datetime | None, stream: StreamRecord) -> float:
    """Until the stream's start."""
    return (stream.first.time - since).total_seconds() if since and stream.first.time else 0.0
