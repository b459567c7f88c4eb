"""Fold a log's events into streams, and put together the streams of each call."""

import re
import sys
from array import array
from collections import defaultdict
from dataclasses import dataclass, field

from streamemo.calls.coverage import NOTABLE_S, Coverage
from streamemo.events import (
    ANGER,
    LONGEST_HOLD_S,
    Alert,
    EndReason,
    Event,
    StreamEnd,
    StreamStart,
    Utterance,
)

LEGS_APART_S = 60.0  # how long after one side of a call has ended another may still begin
MOST_CANDIDATES = 16  # of the calls with one id, the latest that a stream may belong to
_FINAL_REASONS = (EndReason.HANGUP, EndReason.BYE, EndReason.END_OF_INPUT)
_PAUSES = (EndReason.IDLE, EndReason.FORMAT_CHANGED)  # after these, no audio is missed


@dataclass(slots=True, eq=False)
class StreamRecord:
    first: Event
    earlier: "StreamRecord | None" = None  # the stream that the monitor says it goes on from
    end: StreamEnd | None = None
    spoke: Event | None = None  # its last utterance
    offset_s: float = 0.0  # how far into its call it began
    missed_s: float = 0.0  # just before it, while the monitor was down or cut off from the call
    duration_s: float = 0.0
    anger_s: float = 0.0
    times: "array[float]" = field(default_factory=lambda: array("f"))  # start and end of each
    emotions: list[str] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)

    def add(self, event: Event) -> None:
        self.coverage.add(event, self.first)
        if isinstance(event, Utterance):
            self.times.extend((event.start, event.end))
            self.emotions.append(sys.intern(event.emotion))
            self.duration_s, self.spoke = event.end, event
            self.anger_s += (event.end - event.start) * (event.emotion == ANGER)
        elif isinstance(event, Alert):
            self.alerts.append(event)
        elif isinstance(event, StreamEnd):
            self.duration_s, self.end = event.duration, event

    @property
    def recording(self) -> str | None:
        """The file or pipe that it came from, unless it came from a server."""
        source = self.first.source if isinstance(self.first, StreamStart) else "://"
        return None if "://" in source else source

    @property
    def analysed(self) -> bool:
        return not isinstance(self.first, StreamStart) or self.first.analysed

    @property
    def side(self) -> str:
        return self.first.role or re.sub(r"#\d+$", "", self.first.stream or "")

    @property
    def unanalysed_s(self) -> float:
        return self.missed_s + self.coverage.unanalysed_s(self.duration_s)

    @property
    def was_interrupted(self) -> bool:
        return self.end is None or self.end.reason not in _FINAL_REASONS


class CallRecord:
    def __init__(self) -> None:
        self.streams: list[StreamRecord] = []
        self.sides: dict[str, list[StreamRecord]] = {}

    @property
    def n_alerts(self) -> int:
        return sum(len(stream.alerts) for stream in self.streams)

    @property
    def anger_s(self) -> float:
        return sum(stream.anger_s for stream in self.streams)

    @property
    def duration_s(self) -> float:
        return max(stream.offset_s + stream.duration_s for stream in self.streams)

    @property
    def unanalysed_s(self) -> float:
        """Of the side that has the most."""
        return max(sum(stream.unanalysed_s for stream in side) for side in self.sides.values())

    @property
    def is_incomplete(self) -> bool:
        """Whether anger may have been missed."""
        return (
            self.unanalysed_s >= NOTABLE_S
            or any(stream.coverage.warning for stream in self.streams)
            or not any(stream.analysed for stream in self.streams)
        )

    def takes(self, stream: StreamRecord) -> bool:
        """Whether a stream with its id is part of it, and not another call that reuses the id."""
        if stream.recording != self.streams[0].recording:
            return False
        before = self.sides.get(stream.side)
        if stream.recording:  # the same name again is the same recording, read in another run
            return all(other.first.stream != stream.first.stream for other in before or ())
        if before and not (before[-1].was_interrupted and _wait_s(before[-1].spoke, stream) > -1):
            return False
        return any(_may_follow(stream, other) for other in self.streams[-MOST_CANDIDATES:])

    def add(self, stream: StreamRecord) -> None:
        side = self.sides.setdefault(stream.side, [])
        if stream.earlier and isinstance(stream.first, StreamStart):
            said_s = getattr(stream.earlier.first, "offset", None) or 0.0
            stream.offset_s = stream.earlier.offset_s + max((stream.first.offset or 0) - said_s, 0)
        elif self.streams:
            by_clock_s = 0.0 if stream.recording else _wait_s(self.streams[0].first, stream)
            stream.offset_s = max(
                by_clock_s, side[-1].offset_s + side[-1].duration_s if side else 0
            )
        if side and not stream.recording and not (side[-1].end and side[-1].end.reason in _PAUSES):
            stream.missed_s = max(stream.offset_s - side[-1].offset_s - side[-1].duration_s, 0.0)
        side.append(stream)
        self.streams.append(stream)


def group_calls(streams: list[StreamRecord]) -> list[CallRecord]:
    """From streams in the order in which they began."""
    calls: list[CallRecord] = []
    by_id: defaultdict[str | None, list[CallRecord]] = defaultdict(list)
    call_of: dict[StreamRecord | None, CallRecord] = {}
    for stream in streams:
        namesakes = by_id[stream.first.call] if stream.first.call else []
        candidates = (call for call in namesakes[: -MOST_CANDIDATES - 1 : -1] if call.takes(stream))
        call = call_of.get(stream.earlier) or next(candidates, None)
        if call is None:
            namesakes.append(call := CallRecord())
            calls.append(call)
        call.add(stream)
        call_of[stream] = call
    return calls


def _may_follow(stream: StreamRecord, other: StreamRecord) -> bool:
    longest_s = LONGEST_HOLD_S if other.was_interrupted else LEGS_APART_S
    return _wait_s(other.end or other.spoke or other.first, stream) < longest_s


def _wait_s(since: Event | None, stream: StreamRecord) -> float:
    """From an event to the stream's start."""
    if since and since.time and stream.first.time:
        return (stream.first.time - since.time).total_seconds()
    return 0.0
