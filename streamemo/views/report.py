"""A page for the day: calls ranked by trouble, each with its emotion timeline."""

import heapq
from collections.abc import Iterable
from datetime import date, datetime, time
from itertools import groupby

from streamemo.calls.call_record import CallPart, CallRecord
from streamemo.calls.call_table import CallTable
from streamemo.calls.unanalysed_time import NOTABLE_S, UNANALYSED, describe_unanalysed
from streamemo.events import EndReason, Event
from streamemo.text import clock, count
from streamemo.views.html_page import page, safe, table, tiles
from streamemo.views.timeline import style_of, timeline

MOST_CALLS = 300
MOST_SIDES_SHOWN, MOST_ALERTS_SHOWN = 8, 3
TIMELINE_CELLS = 256


class Report:
    """With a `day`, only the calls that began on it, in local time."""

    def __init__(self, day: date | None = None) -> None:
        self._day = day
        self._span = day and [datetime.combine(day, t).astimezone() for t in (time.min, time.max)]
        self.table = CallTable(self._is_wanted)

    def to_html(self, n_skipped_lines: int = 0) -> bytes:
        calls = self.table.calls()
        worst = heapq.nlargest(MOST_CALLS, calls, key=_trouble)
        times = [call.streams[0].first.time for call in calls if call.streams[0].first.time]
        period = (
            f"{_when(min(times))} to {_when(max(times))}, {min(times).astimezone():%Z}. "
            if times
            else ""
        )
        emotions = {e for call in worst for stream in call.streams for e in stream.emotions}
        n_incomplete = sum(call.is_incomplete for call in calls)
        key = (
            f'<span class="key" style="background:{style_of(e).web}"></span>{safe(e)}'
            for e in sorted(emotions) + [UNANALYSED] * bool(n_incomplete)
        )
        shown = f" The worst {MOST_CALLS} of {len(calls):,} are shown." * (len(calls) > MOST_CALLS)
        figures = [
            ("calls", f"{len(calls):,}"),
            ("with an alert", f"{sum(bool(call.n_alerts) for call in calls):,}"),
            ("alerts in all", f"{sum(call.n_alerts for call in calls):,}"),
            ("of calls", clock(sum(call.duration_s for call in calls))),
            ("of anger", clock(round(sum(call.anger_s for call in calls)))),
        ]
        if (unanalysed_s := sum(call.unanalysed_s for call in calls)) >= NOTABLE_S:
            figures.append((UNANALYSED, clock(round(unanalysed_s))))
        headings = ("", "Call", "Began", "Length", "Anger", "Timeline")
        parts = [
            f'<p class="note">{safe(period)}Emotions are estimated from tone of voice. '
            "Listen to a call before acting on it.</p>",
            tiles(figures),
            *(
                f'<p class="warning">{safe(text)}</p>'
                for text in self._warnings(n_incomplete, n_skipped_lines)
            ),
            f"<h2>Calls by trouble</h2><p>Ranked by alerts, then by seconds of anger.{shown}</p>",
            f"<p>{''.join(key)}</p>",
            table(headings, (_row(n, call) for n, call in enumerate(worst, 1)))
            if calls
            else "<p>No calls.</p>",
        ]
        return page(f"Calls on {self._day}" if self._day else "Calls", parts)

    def _warnings(self, n_incomplete: int, n_skipped_lines: int) -> Iterable[str]:
        if n_skipped_lines:
            lines = count(n_skipped_lines, "line")
            yield f"{lines} skipped: not readable as events. Calls or alerts may be missing here."
        if n_incomplete:
            yield f"{count(n_incomplete, 'call')} not analysed in full: anger may have been missed."
        if notices := [f"{kind} × {n:,}" for kind, n in self.table.notices.most_common() if n]:
            yield f"Notices: {', '.join(notices)}"

    def _is_wanted(self, event: Event) -> bool:
        return not (self._span and event.time) or self._span[0] <= event.time <= self._span[1]


def _trouble(call: CallRecord) -> tuple[int, float, bool, float]:
    return call.n_alerts, call.anger_s, call.is_incomplete, call.unanalysed_s


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def _row(rank: int, call: CallRecord) -> list[str]:
    first = call.streams[0].first
    name = safe(first.call or first.stream)
    if first.node:
        name += f"<br><small>{safe(first.node)}</small>"
    if call.n_alerts:
        name += f'<br><span class="alert">{count(call.n_alerts, "alert")}</span>'
    length, end = clock(call.duration_s), call.streams[-1].end
    if end is None or end.reason == EndReason.SHUTDOWN:
        length += f"<br><small>{'monitor stopped' if end else 'unfinished'}</small>"
    anger = f"{call.anger_s:.0f}&nbsp;s"
    if call.is_incomplete:
        anger = f"{anger} or more" if round(call.anger_s) else "unknown"
    if gap := describe_unanalysed(call.unanalysed_s):
        anger += f'<br><small class="gap">{gap}</small>'
    sides = sorted(call.sides.values(), key=lambda side: -sum(len(p.stream.alerts) for p in side))
    timelines = "".join(_side(side, call) for side in sides[:MOST_SIDES_SHOWN])
    if len(sides) > MOST_SIDES_SHOWN:
        timelines += f"<small>and {len(sides) - MOST_SIDES_SHOWN:,} more</small>"
    return [str(rank), name, _when(first.time), length, anger, timelines]


def _side(parts: list[CallPart], call: CallRecord) -> str:
    """One side of a call: its timeline, and what there is to say about it."""
    streams, cell_s = [part.stream for part in parts], max(call.duration_s, 1.0) / TIMELINE_CELLS
    first = streams[0].first
    if not any(stream.is_analysed for stream in streams):
        return f"<div><small>{safe(first.role or first.stream)}: {UNANALYSED}</small></div>"
    n_lost = sum(stream.end.lost_packets for stream in streams if stream.end)
    alerts = [(part.offset_s, alert) for part in parts for alert in part.stream.alerts]
    facts = [first.role or (first.stream if len(call.sides) > 1 else None)]
    facts += [f"in {len(parts):,} parts" * (len(parts) > 1)]
    facts += [f"{count(n_lost, 'packet')} lost" * bool(n_lost)]
    facts += dict.fromkeys(stream.coverage.warning for stream in streams)
    for offset_s, alert in alerts[:MOST_ALERTS_SHOWN]:
        facts.append(
            f"alert: {alert.text}" + f" of the part from {clock(offset_s)}" * (offset_s >= 1)
        )
    spans = (span for part in parts for span in part.spans())
    shapes, x = [], 0
    for emotion, run in groupby(timeline(spans, 0.0, cell_s, TIMELINE_CELLS)):
        width = len(list(run))
        if emotion:
            shapes.append(
                f'<rect x="{x}" y="3" width="{width}" height="14" fill="{style_of(emotion).web}">'
                f"<title>{clock(x * cell_s)} {safe(emotion)}</title></rect>"
            )
        x += width
    for at in sorted({round((offset_s + alert.at) / cell_s) for offset_s, alert in alerts}):
        shapes.append(f'<rect x="{at - 1}" width="1" height="20" fill="#1d232a"/>')
    return (
        f'<svg class="timeline" viewBox="0 0 {TIMELINE_CELLS} 20" preserveAspectRatio="none">'
        f"{''.join(shapes)}</svg><div><small>{safe(' · '.join(filter(None, facts)))}</small></div>"
    )
