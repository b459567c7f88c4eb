"""All that a stream's events have said about it."""

import math
import re
import sys
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from streamemo.calls.unanalysed_time import Coverage, Span
from streamemo.events import (
    ANGER,
    Alert,
    AlertEnd,
    Event,
    Notice,
    StreamEnd,
    StreamStart,
    Utterance,
)
from streamemo.text import is_url

HALF_LIFE_S = 15.0  # of a stream's recent anger
ALERT_SHOWN_S = 30.0  # after the last utterance of an episode
TREND_STEP = 0.1


@dataclass(slots=True, eq=False)
class StreamRecord:
    first: Event  # its `stream_start`, unless the log begins later
    latest: Event
    earlier: StreamRecord | None = None  # the stream that the monitor says it goes on from
    most_utterances: float = math.inf  # earlier ones leave its timeline, but not its totals
    end: StreamEnd | None = None
    is_lost: bool = False  # its monitor seems to have died
    utterance: Utterance | None = None  # the last one
    position_s: float = 0.0  # how far its events reach
    anger_s: float = 0.0
    alerts: list[Alert] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    # Its utterances, packed so that a million fit in memory.
    _times: array[float] = field(default_factory=lambda: array("f"))  # each start, then its end
    _emotions: list[str] = field(default_factory=list)
    _alerted_at_s: float | None = None
    _recent_anger_s: float = 0.0
    _fast_mean: float = 0.0  # two running means of the probability of anger
    _slow_mean: float = 0.0

    def add(self, event: Event) -> None:
        self.latest = event
        if self.coverage.warning or type(event) is not Utterance:
            self.coverage.add(event, self.first)
        if type(event) is Utterance:
            self._add_utterance(event)
        elif isinstance(event, Alert):
            self.alerts.append(event)
            self._alerted_at_s = event.at
        elif isinstance(event, AlertEnd):
            self._alerted_at_s = None
        elif isinstance(event, Notice):
            self.position_s = max(self.position_s, event.at or 0.0)
        elif isinstance(event, StreamEnd):
            self.position_s, self.end = event.duration, event

    @property
    def is_live(self) -> bool:
        return self.end is None and not self.is_lost

    @property
    def is_analysed(self) -> bool:
        return not isinstance(self.first, StreamStart) or self.first.analysed

    @property
    def recording(self) -> str | None:
        """The file or pipe that it came from, unless it came from a server.

        A log gives only the source's name, and a server's is a URL.
        """
        first = self.first
        return first.source if isinstance(first, StreamStart) and not is_url(first.source) else None

    @property
    def side(self) -> str:
        """Its role or, if it has none, its name without the number that made that unique."""
        return self.first.role or re.sub(r"#\d+$", "", self.first.stream or "")

    @property
    def emotions(self) -> set[str]:
        return set(self._emotions)

    @property
    def trend(self) -> int:
        """1 if anger is rising, -1 if it is falling."""
        rise = self._fast_mean - self._slow_mean
        return (rise > TREND_STEP) - (-rise > TREND_STEP)

    def spans(self, position_s: float) -> Iterator[Span]:
        """Its utterances, and the time that was not analysed, on a timeline of this length."""
        yield from zip(self._times[::2], self._times[1::2], self._emotions, strict=True)
        yield from self.coverage.spans(position_s)

    def recent_anger_s(self, position_s: float) -> float:
        """Seconds of anger by their probability, fading with time."""
        if self.utterance is None or position_s < self.utterance.end:
            return self._recent_anger_s
        return self._recent_anger_s * math.exp2((self.utterance.end - position_s) / HALF_LIFE_S)

    def is_alerting(self, position_s: float) -> bool:
        at_s = self._alerted_at_s
        return at_s is not None and position_s - at_s < ALERT_SHOWN_S and self.is_live

    def silent_s(self, now: datetime) -> float:
        return max((now - self.latest.time).total_seconds(), 0) if self.latest.time else 0.0

    def _add_utterance(self, utterance: Utterance) -> None:
        start_s, end_s = utterance.start, utterance.end
        anger = utterance.probabilities.get(ANGER, 0.0)
        self._recent_anger_s = self.recent_anger_s(end_s) + anger * (end_s - start_s)
        self._fast_mean += 0.5 * (anger - self._fast_mean)
        self._slow_mean += 0.15 * (anger - self._slow_mean)
        self._times.append(start_s)
        self._times.append(end_s)
        self._emotions.append(sys.intern(utterance.emotion))
        if len(self._emotions) > self.most_utterances:
            del self._times[:2], self._emotions[0]
        self.anger_s += (end_s - start_s) * (utterance.emotion == ANGER)
        self.utterance, self.position_s = utterance, end_s
        self._alerted_at_s = end_s if utterance.alerting else None
