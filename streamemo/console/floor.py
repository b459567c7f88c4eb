"""The live calls as rows of HTML, the most urgent first. Each is drawn once for all browsers."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from markupsafe import Markup

from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.console.rendering import templates
from streamemo.console.store.cases import Scope, open_alerts_of
from streamemo.console.store.database import Database
from streamemo.console.store.streams import has_stream
from streamemo.events import Event, Notice, NoticeKind
from streamemo.tags import Tags
from streamemo.views.charts import timeline
from streamemo.views.dashboard.rows import Row, rank

WINDOW_S = 120.0  # of each timeline
REDRAW_S = 5.0  # if nothing has happened on a call
MOST_PROMPT = 100  # with more calls than this, a calm utterance waits for that
RISING_SCORE, SCORE_STEP = 0.5, 0.2  # smaller differences do not reorder the rows
SILENT_S = 30.0
NOTABLE_LOSS = 0.05
LOST_SHOWN_S = 300.0
NOTICE_SHOWN, MOST_NOTICES = timedelta(minutes=10), 5
# Each of these notices stands until the one after it comes.
_CLEARED_BY = {
    NoticeKind.CLIPS_RESUMED: NoticeKind.CLIPS_STOPPED,
    NoticeKind.WEBHOOK_UP: NoticeKind.WEBHOOK_DOWN,
    NoticeKind.WORDS_UP: NoticeKind.WORDS_DOWN,
    NoticeKind.BROKER_UP: NoticeKind.BROKER_DOWN,
    NoticeKind.NODE_BACK: NoticeKind.NODE_LOST,
}


class State(StrEnum):
    """The most urgent is first."""

    ALERT = "Alert"
    ALERTED = "Alerted"  # the episode is over, and has no verdict yet
    RISING = "Rising"
    LOST = "Lost"
    UNANALYSED = "Not analysed"
    ON_HOLD = "On hold"
    SILENT = "No speech"
    LISTENING = "Listening"


_URGENCY = {state: min(n, list(State).index(State.ON_HOLD)) for n, state in enumerate(State)}


@dataclass(frozen=True, slots=True)
class FloorRow:
    stream: str  # the id of its call's first stream
    html: Markup
    state: State
    tags: Tags
    team: str
    queue: str


def rows_within(scope: Scope, rows: Sequence[FloorRow]) -> Sequence[FloorRow]:
    for wanted in filter(None, scope):
        rows = [row for row in rows if wanted.matches(row.tags)]
    return rows


class Floor:
    def __init__(self, db: Database) -> None:
        self._db, self._table = db, CallTable(bounded=True)
        self._ids: dict[StreamRecord, str] = {}
        self._known: set[str] = set()
        self._lost: set[StreamRecord] = set()
        self._sources: dict[tuple[str | None, str | None], str] = {}  # by node and stream
        self._is_confused, self._version = False, 0
        self._drawn: dict[str, tuple[object, FloorRow]] = {}  # with what it was drawn from
        self._notices: dict[tuple[str | None, NoticeKind], Notice] = {}

    def knows(self, stream: str) -> bool:
        return stream in self._known

    def add(self, stream: str, events: Iterable[Event], source: str | None = None) -> None:
        """`source` names the input that they came from, if that is known."""
        self._known.add(stream)
        for event in events:
            if source:
                name = event.node, event.stream
                self._is_confused |= self._sources.get(name, source) != source
                self._sources[name] = source
            if record := self._table.add(event):
                self._ids.setdefault(record, stream)

    def note(self, notice: Notice) -> None:
        """One about no stream."""
        self._table.add(notice)
        if cleared := _CLEARED_BY.get(notice.kind):
            self._notices.pop((notice.node, cleared), None)
        elif notice.kind != NoticeKind.NODE_LOST:
            self._notices[notice.node, notice.kind] = notice

    def lose_streams(self, silent_since: datetime, except_from: Container[str] = ()) -> None:
        """Any that is heard again comes back."""
        alive = {name or "" for (_, name), source in self._sources.items() if source in except_from}
        self._table.expire(silent_since, alive, stale_s=0.0)

    def forget_erased(self) -> None:
        for record in self._ids if self._has_others_written() else ():
            record.is_replaced |= not has_stream(self._db, self._ids[record])

    def _has_others_written(self) -> bool:
        before, self._version = self._version, self._db.execute("PRAGMA data_version").fetchone()[0]
        return bool(before != self._version)

    def take_lost(self) -> list[str]:
        """The streams that have been lost since it was last asked."""
        lost = {record for record in self._ids if record.is_lost}
        newly_lost, self._lost = lost - self._lost, lost
        return [self._ids[record] for record in newly_lost]

    def blind_spots(self) -> list[str]:
        nodes = sorted(set(self._table.lost_runs.values()))
        problems = [f"Node {node} is lost, and its calls are not being analysed." for node in nodes]
        if any(n.kind == NoticeKind.SOURCE_ERROR and not n.file for n in self._notices.values()):
            problems.append("One of the monitor's feeds has failed, so calls may be going unheard.")
        if any(kind == NoticeKind.WORDS_DOWN for _, kind in self._notices):
            problems.append("Callers' words are not being heard just now. Their tone still is.")
        if self._is_confused:
            problems.append("Two monitors' calls are being mixed up. Give each monitor a --node.")
        return problems

    def notices(self, now: datetime) -> list[Notice]:
        self._notices = {
            key: notice
            for key, notice in self._notices.items()
            if notice.time and now - notice.time < NOTICE_SHOWN
        }
        return sorted(self._notices.values(), key=lambda n: n.time or now)[-MOST_NOTICES:]

    def rows(self, now: datetime) -> list[FloorRow]:
        self._table.expire(now)
        self._ids = {record: self._ids[record] for record in self._table.streams}
        self._known = set(self._ids.values())
        live = {(node, name) for node, _, name in self._table.live}
        self._sources = {name: source for name, source in self._sources.items() if name in live}
        rows = [
            row for row in rank(self._table, {}, now) if row.is_live or _was_just_lost(row, now)
        ]
        alerted = [self._ids[s] for row in rows for s in row.call.streams if s.alerts]
        takers = open_alerts_of(self._db, alerted)
        drawn, ranked = {}, []
        for row in rows:
            stream = self._ids[row.call.streams[0]]
            its_takers = [takers[i] for s in row.call.streams if (i := self._ids[s]) in takers]
            state = _state(row, bool(its_takers))
            step = (row.record.score or 0.0) // SCORE_STEP
            is_routine = state is State.LISTENING and len(rows) > MOST_PROMPT
            news = step if is_routine else row.record.latest
            basis = news, state, its_takers, row.position_s // REDRAW_S
            if (before := self._drawn.get(stream)) and before[0] == basis:
                drawn[stream] = before
            else:
                drawn[stream] = basis, _draw(stream, row, state, its_takers, now)
            ranked.append((_URGENCY[state], -step, stream))
        self._drawn = drawn
        return [drawn[stream][1] for *_, stream in sorted(ranked)]


def _was_just_lost(row: Row, now: datetime) -> bool:
    return row.record.is_lost and row.record.silent_s(now) < LOST_SHOWN_S


def _silence_s(row: Row) -> float:
    return row.position_s - (row.record.utterance.end if row.record.utterance else 0.0)


def _state(row: Row, has_open_alert: bool) -> State:
    if row.record.is_lost:
        return State.LOST
    if row.is_alerting:
        return State.ALERT
    if row.is_stopped:
        return State.UNANALYSED
    if has_open_alert:
        return State.ALERTED
    if not row.record.is_live:
        return State.ON_HOLD
    if _silence_s(row) > SILENT_S:
        return State.SILENT
    return State.RISING if (row.record.score or 0.0) >= RISING_SCORE else State.LISTENING


def _remarks(row: Row, state: State) -> list[str]:
    """What of the call has been missed."""
    loss = row.record.utterance.loss if row.record.utterance else 0.0
    warnings = {s.coverage.warning: None for s in row.call.streams if s.is_live}
    remarks = [row.gap, *warnings, f"{loss:.0%} of its audio lost" * (loss >= NOTABLE_LOSS)]
    remarks.append("some words skipped" * row.record.lacks_words)
    return [*filter(None, remarks), *["its monitor stopped"] * (state is State.LOST)]


def _draw(stream: str, row: Row, state: State, takers: list[str | None], now: datetime) -> FloorRow:
    record, call, tags = row.record, row.call, row.record.tags or row.call.tags
    offset_s = next(p.offset_s for side in call.sides.values() for p in side if p.stream is record)
    alerts_s = (alert.at for alert in record.alerts)
    html = templates.get_template("floor_row.html").render(
        stream=stream,
        name=call.name,
        node=record.first.node,
        tags=tags,
        state=state,
        score=record.score,
        cues=call.cues,
        emotion=record.utterance and record.utterance.emotion,
        length_s=offset_s + row.position_s,
        began_s=now.timestamp() - offset_s - row.position_s if record.is_live else None,
        silence_s=_silence_s(row),
        strip=timeline(record.spans(row.position_s), alerts_s, WINDOW_S, row.position_s - WINDOW_S),
        n_alerts=call.n_alerts,
        takers=takers,
        remarks=_remarks(row, state),
    )
    return FloorRow(stream, Markup(html), state, tags, tags.get("team", ""), tags.get("queue", ""))
