"""A report as one page, which loads nothing from elsewhere. `page.html` lays it out."""

import base64
import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from streamemo.calls.call_record import CallPart
from streamemo.calls.selection import Selection
from streamemo.calls.summary import Summary
from streamemo.calls.totals import DAY, HOUR, Totals, break_down, total
from streamemo.calls.unanalysed_time import NOTABLE_S, UNANALYSED
from streamemo.events import ANGER, Alert
from streamemo.tagging.recording_url import RecordingUrl
from streamemo.tags import in_usual_order
from streamemo.views.charts import Breakdown, make_templates, timeline
from streamemo.views.html_page import STYLE
from streamemo.views.report.links import audio_link, recorder_link

MOST_CALLS, MOST_FAILURES = 5000, 1000
MOST_TIMELINE_UTTERANCES = 200_000  # in all; the calls with the least trouble go without
MOST_SIDES, MOST_ALERTS = 8, 3  # shown of each call
MOST_USUAL_TAGS, MOST_USUAL_VALUES = 6, 60  # for a breakdown that was not asked for


def to_html(
    selection: Selection,
    calls: Sequence[Summary],
    failures: Sequence[str],
    keys: Sequence[str],
    urls: RecordingUrl | None,
    n_skipped_lines: int,
) -> bytes:
    """It has a breakdown for each of `keys` or, with none, the usual ones."""
    templates = make_templates(__package__, "")
    script, *styles = (
        files("streamemo.views").joinpath(name).read_text("utf-8")
        for name in ("report/page.js", "shared/charts.css", "report/page.css")
    )
    shown = heapq.nlargest(MOST_CALLS, calls, key=lambda call: call.trouble)
    drawn = _drawn(shown)
    emotions = {e for call in drawn for stream in call.call.streams for e in stream.emotions}
    totals, times = total(calls), [call.began for call in calls if call.began]
    notices = Counter(kind for c in calls for stream in c.call.streams for kind in stream.notices)
    watched = dict.fromkeys(emotion for call in calls for emotion in call.watched)
    page = templates.get_template("page.html").render(
        selection=selection,
        period=times and (min(times), max(times)),
        totals=totals,
        watched=" or ".join(watched) or ANGER,
        failures=failures,
        notices=(notices + selection.table.notices).most_common(),
        n_skipped_lines=n_skipped_lines,
        breakdowns=[_breakdown(calls, key) for key in keys or _usual_keys(calls)] if calls else [],
        calls=shown,
        n_drawn=len(drawn),
        legend=sorted(emotions) + [UNANALYSED] * bool(totals.n_incomplete),
        sides=_sides,
        timeline=_timeline,
        alerts=_alerts,
        lost_packets=lambda side: sum(p.stream.end.lost_packets for p in side if p.stream.end),
        audio_link=audio_link,
        recorder_link=lambda call: recorder_link(call, urls),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=Markup(STYLE + "".join(styles)),
        most={"sides": MOST_SIDES, "alerts": MOST_ALERTS, "failures": MOST_FAILURES},
        notable_s=NOTABLE_S,
    )
    return page.encode()


def _drawn(calls: list[Summary]) -> list[Summary]:
    n_utterances = 0
    for place, call in enumerate(calls):
        if n_utterances > MOST_TIMELINE_UTTERANCES:
            return calls[:place]
        n_utterances += sum(len(stream.emotions) for stream in call.call.streams)
    return calls


def _usual_keys(calls: Sequence[Summary]) -> list[str]:
    """The time, and the tags that sort calls into groups. A customer's number does not."""
    values = defaultdict(set)
    for call in calls:
        for key, value in call.tags.items():
            values[key].add(value)
    keys = [
        key
        for key in in_usual_order(values.keys() - {HOUR, DAY, "customer", "from"})
        if key in ("agent", "queue", "team")
        or 1 < len(values[key]) <= min(MOST_USUAL_VALUES, len(calls) // 3)
    ]
    days = {call.began.date() for call in calls if call.began}
    return [DAY] * (len(days) > 1) + [HOUR] + keys[:MOST_USUAL_TAGS]


def _breakdown(calls: Sequence[Summary], key: str) -> Breakdown:
    groups = {value: totals for (value,), totals in break_down(calls, [key]).items()}
    return Breakdown.of(key, groups, Totals)


def _sides(call: Summary) -> list[list[CallPart]]:
    """Any with alerts first."""
    sides = call.call.wanted_sides
    return sorted(sides, key=lambda side: -sum(len(part.stream.alerts) for part in side))


def _alerts(side: list[CallPart]) -> list[tuple[float, Alert]]:
    """Each with the offset of its stream."""
    return [(part.offset_s, alert) for part in side for alert in part.stream.alerts]


def _timeline(side: list[CallPart], duration_s: float) -> Markup:
    spans = (span for part in side for span in part.spans())
    return timeline(spans, (offset_s + alert.at for offset_s, alert in _alerts(side)), duration_s)
