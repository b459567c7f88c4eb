"""The state of every call, as a function of the events."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from streamemo.calls.coverage import Coverage
from streamemo.events import (
    ANGER,
    Alert,
    Event,
    Notice,
    NoticeKind,
    StreamEnd,
    StreamStart,
    Utterance,
)

MOST_ENDED = 200
MOST_RECENT = 60
TIMELINE_UTTERANCES = 120
HALF_LIFE_S = 15.0  # of a stream's heat
ALERT_SHOWN_S = 30.0  # after the last utterance of an episode
STALE_S = 1800.0  # with no event for this long, a stream's monitor is taken to have died
TREND_STEP = 0.1

Key = tuple[str, str]  # the run, where events name it, and the stream


@dataclass(eq=False)
class StreamState:
    key: Key
    first: Event
    latest: Event
    position_s: float = 0.0
    utterance: Utterance | None = None
    spans: deque[tuple[float, float, str]] = field(
        default_factory=lambda: deque(maxlen=TIMELINE_UTTERANCES)
    )
    n_alerts: int = 0
    alerted_at_s: float | None = None
    coverage: Coverage = field(default_factory=Coverage)
    ended: str = ""
    _heat: float = 0.0
    _fast: float = 0.0
    _slow: float = 0.0

    def hear(self, utterance: Utterance) -> None:
        anger = utterance.probabilities.get(ANGER, 0.0)
        self._heat = self.heat(utterance.end) + anger * (utterance.end - utterance.start)
        self._fast += 0.5 * (anger - self._fast)
        self._slow += 0.15 * (anger - self._slow)
        self.utterance, self.position_s = utterance, utterance.end
        self.alerted_at_s = utterance.end if utterance.alerting else None
        self.spans.append((utterance.start, utterance.end, utterance.emotion))

    def heat(self, position_s: float) -> float:
        """Recent seconds of anger."""
        since_s = max(position_s - self.utterance.end, 0) if self.utterance else 0.0
        return float(self._heat * 0.5 ** (since_s / HALF_LIFE_S))

    def alerting(self, position_s: float) -> bool:
        at_s = self.alerted_at_s
        return at_s is not None and position_s - at_s < ALERT_SHOWN_S and not self.ended

    @property
    def analysed(self) -> bool:
        return not isinstance(self.first, StreamStart) or self.first.analysed

    @property
    def trend(self) -> int:
        """1 if anger is rising, -1 if it is falling."""
        return (self._fast - self._slow > TREND_STEP) - (self._slow - self._fast > TREND_STEP)

    def silent_s(self, now: datetime) -> float:
        return max((now - self.latest.time).total_seconds(), 0) if self.latest.time else 0.0


class Floor:
    def __init__(self) -> None:
        self.live: dict[Key, StreamState] = {}
        self.ended: deque[StreamState] = deque(maxlen=MOST_ENDED)
        self.recent: deque[Event] = deque(maxlen=MOST_RECENT)
        self.lost_runs: dict[str, str] = {}  # their nodes' names
        self.n_ended = self.n_alerts = 0
        self._runs: set[str] = set()

    def update(self, events: Iterable[Event]) -> None:
        for event in events:
            run = event.id.rpartition("-")[0] if event.id and event.node else ""
            if isinstance(event, Notice) and event.kind == NoticeKind.NODE_LOST:
                self.lost_runs[run] = event.node or ""
                for key in [key for key in self.live if key[0] == run]:
                    self._end(key, "lost")
            elif self.lost_runs:
                self._recover(run, event)
            self._runs.add(run)
            if event.stream is not None:
                self._update_stream((run, event.stream), event)
            # On a busy floor, routine events would push the others out of sight at once.
            if isinstance(event, Alert | Notice) or len(self.live) <= 4:
                self.recent.append(event)

    def expire(self, now: datetime, metered: Iterable[str] = ()) -> None:
        """End the streams whose monitor has died. One with a level meter is known to be alive."""
        alive = set(metered)
        for key, state in list(self.live.items()):
            if state.silent_s(now) > STALE_S and key[1] not in alive:
                self._end(key, "lost")

    def _recover(self, run: str, event: Event) -> None:
        """Any news of a lost run shows that its node is back, and so does a new run of it."""
        self.lost_runs.pop(run, None)
        if run not in self._runs:
            self.lost_runs = {r: node for r, node in self.lost_runs.items() if node != event.node}

    def _update_stream(self, key: Key, event: Event) -> None:
        if key in self.live and isinstance(event, StreamStart):
            self._end(key, "lost")
        state = self.live.get(key) or self._revive(key, event)
        state.latest = event
        state.coverage.add(event, state.first)
        match event:
            case Utterance():
                state.hear(event)
            case Alert():
                state.n_alerts, state.alerted_at_s = state.n_alerts + 1, event.at
                self.n_alerts += 1
            case Notice(at=float(at_s)):
                state.position_s = max(state.position_s, at_s)
            case StreamEnd():
                state.position_s = event.duration
                self._end(key, "ended")

    def _revive(self, key: Key, event: Event) -> StreamState:
        state = StreamState(key, event, event)
        if not isinstance(event, StreamStart):
            for old in self.ended:
                if old.key == key and old.ended == "lost":
                    state, old.ended, self.n_ended = old, "", self.n_ended - 1
                    self.ended.remove(old)
                    break
        self.live[key] = state
        return state

    def _end(self, key: Key, how: str) -> None:
        state = self.live.pop(key)
        state.ended = how
        self.ended.appendleft(state)
        self.n_ended += 1
