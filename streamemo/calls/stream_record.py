"""All that a stream's events have said about it."""

import re
from array import array
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any

from msgspec.structs import replace

from streamemo.calls.recent_tone import RecentTone
from streamemo.calls.unanalysed_time import Coverage, Span
from streamemo.events import (
    UNHEARD_WORDS,
    Alert,
    AlertEnd,
    Cue,
    EndReason,
    Event,
    File,
    Notice,
    NoticeKind,
    StreamEnd,
    StreamStart,
    TaggedEvent,
    Utterance,
)
from streamemo.tags import Tags
from streamemo.text import is_url

MOST_UTTERANCES = 120  # of a stream that is watched live
ALERT_SHOWN_S = 30.0  # after the last utterance of an episode
_FINAL_REASONS = (EndReason.HANGUP, EndReason.BYE, EndReason.END_OF_INPUT)
_NOTHING: dict[str, Any] = {}
_UNKEPT = {"tags": _NOTHING, "recording_url": None, "id": None}
_UNKEPT_OF_START = _UNKEPT | {"priors": _NOTHING, "note": None, "codec": ""}
_UNKEPT_OF_END = _UNKEPT | {"emotion_time": _NOTHING, "stream": None, "call": None, "role": None}


@dataclass(slots=True, eq=False)
class StreamRecord:
    """With a `recent`, it is watched live, and its older utterances are forgotten."""

    first: Event  # its `stream_start`, unless the log begins later
    latest: Event
    earlier: StreamRecord | None = None  # the stream that the monitor says it goes on from
    recent: RecentTone | None = None
    n_logs_before: int = 0  # than the one in which it was first seen
    end: StreamEnd | None = None
    is_lost: bool = False  # its monitor seems to have died
    is_replaced: bool = False  # by a later analysis of its recording, or by a copy of itself
    utterance: Utterance | None = None  # the last one, while it is open or is watched live
    _spoke_at: datetime | None = None
    position_s: float = 0.0  # how far its events reach
    tags: Tags = field(default_factory=lambda: _NOTHING)
    recording_url: str | None = None
    alerts: tuple[Alert, ...] = ()
    cues: tuple[tuple[float, str], ...] = ()  # each time and kind
    score: float | None = None  # the running score, as last logged
    alerted_at_s: float | None = None  # when it was last heard to be in an episode, if it still is
    notices: tuple[NoticeKind, ...] = ()  # each kind once
    coverage: Coverage = field(default_factory=Coverage)
    # Its utterances, packed so that a million fit in memory.
    times: array[float] = field(default_factory=lambda: array("f"))  # each start, then its end
    emotions: list[str] = field(default_factory=list)

    def add(self, event: Event) -> None:
        if isinstance(event, Utterance):
            self.add_utterance(event)
        else:
            self._add_other(event)

    def add_utterance(self, event: Utterance) -> None:
        if self.coverage.warning:
            self.coverage.add(event, self.first)
        self.latest = self.utterance = event
        self.position_s = end_s = event.end
        self.score = event.score
        self.alerted_at_s = end_s if event.alerting else None
        self.times.append(event.start)
        self.times.append(end_s)
        self.emotions.append(intern(event.emotion))
        if self.recent:
            self.recent.add(event)
            if len(self.emotions) > MOST_UTTERANCES:
                del self.times[:2], self.emotions[0]

    @property
    def name(self) -> str:
        """Its call's id or, if it has none, its own name."""
        return self.first.call or self.first.stream or ""

    @property
    def tag_versions(self) -> list[Tags]:
        """As they are now, and as they were at each alert."""
        return [self.tags, *map(self.tags_at, self.alerts)]

    def tags_at(self, alert: Alert) -> Tags:
        """With any that came too late for it."""
        return {**self.tags, **alert.tags}

    @property
    def is_live(self) -> bool:
        return self.end is None and not self.is_lost

    @property
    def is_analysed(self) -> bool:
        return not isinstance(self.first, StreamStart) or self.first.analysed

    @property
    def is_left_out(self) -> bool:
        """On purpose, as an agent's is."""
        return not (self.is_analysed or self.coverage.warning)

    @property
    def was_cut(self) -> bool:
        """Whether it stopped with no word that its call was over."""
        return self.end is None or self.end.reason not in _FINAL_REASONS

    @property
    def alert_emotions(self) -> tuple[str, ...] | None:
        """What its alert watches for, if the log says."""
        return self.first.alert_emotions if isinstance(self.first, StreamStart) else None

    @property
    def lacks_start(self) -> bool:
        """It began before these logs did. A bare `Monitor` names no stream, and logs no start."""
        return not isinstance(self.first, StreamStart) and self.first.stream is not None

    @property
    def n_alerts(self) -> int:
        n_logged = len(self.alerts)
        return max(n_logged, self.end.alerts) if self.end and self.lacks_start else n_logged

    @property
    def has_words(self) -> bool:
        """Whether the log shows that words were on."""
        return bool(self.cues or (self.end and self.end.untranscribed_time is not None))

    @property
    def lacks_words(self) -> bool:
        """Whether words were on, but some of its speech was not transcribed."""
        return any(kind in self.notices for kind in UNHEARD_WORDS)

    @property
    def file(self) -> File | None:
        return self.first.file if isinstance(self.first, StreamStart) else None

    @property
    def recording(self) -> str | None:
        """The file or pipe that it came from, unless it came from a server.

        Logs of release 0.1.0 give only the source's name, and a server's is a URL.
        """
        first = self.first
        if not isinstance(first, StreamStart):
            return None
        if first.file:
            return f"{first.file.url}#{first.file.digest}"
        return None if is_url(first.source) else first.source

    @property
    def spoke_at(self) -> datetime | None:
        """When its last utterance was logged."""
        return self.utterance.time if self.utterance else self._spoke_at

    @property
    def side(self) -> str:
        """Its role or, if it has none, its name without the number that made that unique."""
        return self.first.role or re.sub(r"#\d+$", "", self.first.stream or "")

    def time_of(self, emotions: Container[str]) -> float:
        """The seconds of its utterances that have one of these emotions."""
        times = self.times
        return sum(
            [times[2 * n + 1] - times[2 * n] for n, e in enumerate(self.emotions) if e in emotions]
        )

    def spans(self, position_s: float) -> Iterator[Span]:
        """Its utterances, and the time that was not analysed, on a timeline of this length."""
        yield from zip(self.times[::2], self.times[1::2], self.emotions, strict=True)
        yield from self.coverage.spans(position_s)

    def is_alerting(self, position_s: float) -> bool:
        at_s = self.alerted_at_s
        return at_s is not None and position_s - at_s < ALERT_SHOWN_S and self.is_live

    def silent_s(self, now: datetime) -> float:
        return max((now - self.latest.time).total_seconds(), 0) if self.latest.time else 0.0

    def _add_other(self, event: Event) -> None:
        self.latest = event
        self.coverage.add(event, self.first)
        if isinstance(event, TaggedEvent):
            if event.tags and event.tags != self.tags:
                self.tags = {**self.tags, **event.tags} if self.tags else event.tags
            self.recording_url = event.recording_url or self.recording_url
        if isinstance(event, StreamEnd):
            self.position_s, self.end = event.duration, event
            if not self.recent:
                self._compact(event)
        elif isinstance(event, Alert):
            self.alerts, self.alerted_at_s = (*self.alerts, event), max(event.at, self.position_s)
        elif isinstance(event, Cue):
            self.cues, self.score = (*self.cues, (event.at, intern(event.kind))), event.score
        elif isinstance(event, AlertEnd):
            self.alerted_at_s = None
        elif isinstance(event, Notice):
            self.position_s = max(self.position_s, event.at or 0.0)
            self.notices += () if event.kind in self.notices else (event.kind,)

    def _compact(self, end: StreamEnd) -> None:
        """Let go of what only a live view shows. It would be most of a report's memory."""
        self.end = self.latest = replace(end, **_UNKEPT_OF_END)
        self._spoke_at, self.utterance = self.spoke_at, None
        if isinstance(first := self.first, StreamStart):
            self.first = replace(
                first,
                role=first.role and intern(first.role),
                source=intern(first.source),
                model=intern(first.model),
                alert_emotions=_shared(first.alert_emotions),
                **_UNKEPT_OF_START,
            )


@lru_cache
def _shared[T](value: T) -> T:
    """The first object that was equal to it."""
    return value
