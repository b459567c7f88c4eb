"""A page for the day: calls ranked by trouble, each with its emotion timeline."""

import heapq
import sys
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, time
from itertools import groupby

from streamemo.events import ANGER, Alert, Event, Notice, StreamEnd, StreamStart, Utterance
from streamemo.pages import page, safe, table, tiles
from streamemo.sinks.describe import look, timeline
from streamemo.text import clock, count

MOST_CALLS = 300
MOST_ALERTS_SHOWN = 3
TIMELINE_CELLS = 256


@dataclass(slots=True)
class _Stream:
    first: Event
    duration_s: float = 0.0
    anger_s: float = 0.0
    lost_packets: int = 0
    ended: bool = False
    times: "array[float]" = field(default_factory=lambda: array("f"))  # start and end of each
    emotions: list[str] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)


class Report:
    """With a `day`, only the calls that began on it, in local time."""

    def __init__(self, day: date | None = None) -> None:
        self._day = day
        self._span = day and [datetime.combine(day, t).astimezone() for t in (time.min, time.max)]
        self._open: dict[tuple[str | None, str], _Stream | None] = {}
        self._calls: list[list[_Stream]] = []
        self._by_id: dict[str, list[_Stream]] = {}
        self._notices: Counter[str] = Counter()

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Notice):
                self._notices[event.kind] += self._is_wanted(event)
                continue
            key = event.node, event.stream or ""
            if isinstance(event, StreamStart) or key not in self._open:
                self._open[key] = self._begin(event) if self._is_wanted(event) else None
            stream = self._open.pop(key) if isinstance(event, StreamEnd) else self._open[key]
            if stream is None:
                continue
            if isinstance(event, Utterance):
                stream.times.extend((event.start, event.end))
                stream.emotions.append(sys.intern(event.emotion))
                stream.duration_s = event.end
                stream.anger_s += (event.end - event.start) * (event.emotion == ANGER)
            elif isinstance(event, Alert):
                stream.alerts.append(event)
            elif isinstance(event, StreamEnd):
                stream.duration_s, stream.lost_packets = event.duration, event.lost_packets
                stream.ended = True

    def to_html(self) -> bytes:
        calls = self._calls
        worst = heapq.nlargest(MOST_CALLS, calls, key=_trouble)
        n_alerts = [_trouble(call)[0] for call in calls]
        times = [call[0].first.time for call in calls if call[0].first.time]
        period = (
            f"{_when(min(times))} to {_when(max(times))}, {min(times).astimezone():%Z}. "
            if times
            else ""
        )
        emotions = sorted({e for call in worst for stream in call for e in set(stream.emotions)})
        key = (
            f'<span class="key" style="background:{look(e)[2]}"></span>{safe(e)}' for e in emotions
        )
        shown = f" The worst {MOST_CALLS} of {len(calls):,} are shown." * (len(calls) > MOST_CALLS)
        notices = [f"{kind} × {n:,}" for kind, n in self._notices.most_common() if n]
        figures = [
            ("calls", f"{len(calls):,}"),
            ("with an alert", f"{sum(map(bool, n_alerts)):,}"),
            ("alerts in all", f"{sum(n_alerts):,}"),
            ("of calls", clock(sum(map(_duration_s, calls)))),
            ("of anger", clock(sum(_trouble(call)[1] for call in calls))),
        ]
        headings = ("", "Call", "Began", "Length", "Anger", "Timeline")
        parts = [
            f'<p class="note">{safe(period)}Emotions are estimated from tone of voice. '
            "Listen to a call before acting on it.</p>",
            tiles(figures),
            f'<p class="warning">Notices: {safe(", ".join(notices))}</p>' if notices else "",
            f"<h2>Calls by trouble</h2><p>Ranked by alerts, then by seconds of anger.{shown}</p>",
            f"<p>{''.join(key)}</p>",
            table(headings, (_row(n, call) for n, call in enumerate(worst, 1)))
            if calls
            else "<p>No calls.</p>",
        ]
        return page(f"Calls on {self._day}" if self._day else "Calls", parts)

    def _is_wanted(self, event: Event) -> bool:
        return not (self._span and event.time) or self._span[0] <= event.time <= self._span[1]

    def _begin(self, event: Event) -> _Stream:
        call = self._by_id.get(event.call or "")
        # The same stream name again is the same recording, read in another run.
        if call is None or any(other.first.stream == event.stream for other in call[:8]):
            self._calls.append(call := [])
            if event.call:
                self._by_id[event.call] = call
        call.append(_Stream(event))
        return call[-1]


def _trouble(call: list[_Stream]) -> tuple[int, float]:
    return sum(len(stream.alerts) for stream in call), sum(stream.anger_s for stream in call)


def _duration_s(call: list[_Stream]) -> float:
    return max(stream.duration_s for stream in call)


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def _row(rank: int, call: list[_Stream]) -> list[str]:
    first, (n_alerts, anger_s) = call[0].first, _trouble(call)
    name = safe(first.call or first.stream) + f"<br><small>{safe(first.node)}</small>" * bool(
        first.node
    )
    if n_alerts:
        name += f'<br><span class="alert">{count(n_alerts, "alert")}</span>'
    length = clock(_duration_s(call)) + ("" if call[-1].ended else "<br><small>unfinished</small>")
    lines = "".join(_lane(stream, _duration_s(call), len(call) > 1) for stream in call[:8])
    return [str(rank), name, _when(first.time), length, f"{anger_s:.0f}&nbsp;s", lines]


def _lane(stream: _Stream, duration_s: float, labelled: bool) -> str:
    first, cell_s = stream.first, max(duration_s, 1.0) / TIMELINE_CELLS
    facts = [first.role or (first.stream if labelled else None)]
    if isinstance(first, StreamStart) and not first.analysed:
        return f"<div><small>{safe(facts[0])}: not analysed</small></div>"
    facts += [f"{count(stream.lost_packets, 'packet')} lost" if stream.lost_packets else None]
    facts += [f"alert: {alert.text}" for alert in stream.alerts[:MOST_ALERTS_SHOWN]]
    spans = list(zip(stream.times[::2], stream.times[1::2], stream.emotions, strict=True))
    shapes, x = [], 0
    for emotion, run in groupby(timeline(spans, 0.0, cell_s, TIMELINE_CELLS)):
        width = len(list(run))
        if emotion:
            shapes.append(
                f'<rect x="{x}" y="3" width="{width}" height="14" fill="{look(emotion)[2]}">'
                f"<title>{clock(x * cell_s)} {safe(emotion)}</title></rect>"
            )
        x += width
    for at in sorted({round(alert.at / cell_s) for alert in stream.alerts}):
        shapes.append(f'<rect x="{at - 1}" width="1" height="20" fill="#1d232a"/>')
    return (
        f'<svg class="timeline" viewBox="0 0 {TIMELINE_CELLS} 20" preserveAspectRatio="none">'
        f"{''.join(shapes)}</svg><div><small>{safe(' · '.join(filter(None, facts)))}</small></div>"
    )
