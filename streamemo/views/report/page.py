"""A report as one page, which loads nothing from elsewhere. `page.html` lays it out."""

import base64
import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from markupsafe import Markup

from streamemo.calls.call_record import CallPart
from streamemo.calls.selection import Selection
from streamemo.calls.summary import Summary
from streamemo.calls.totals import DAY, HOUR, Totals, break_down, total
from streamemo.calls.unanalysed_time import NOTABLE_S, UNANALYSED
from streamemo.events import ANGER, Alert
from streamemo.tagging.recording_url import RecordingUrl
from streamemo.tags import describe_tags, in_usual_order
from streamemo.text import clock, count, printable
from streamemo.views.html_page import STYLE
from streamemo.views.report.links import audio_link, recorder_link
from streamemo.views.timeline import style_of

MOST_CALLS, MOST_GROUPS, MOST_FAILURES = 5000, 400, 1000
MOST_TIMELINE_UTTERANCES = 200_000  # in all; the calls with the least trouble go without
MOST_SIDES, MOST_ALERTS = 8, 3  # shown of each call
MOST_USUAL_TAGS, MOST_USUAL_VALUES = 6, 60  # for a breakdown that was not asked for
SMALL_GROUP = 20
TIMELINE_STEPS = 500
UNSTATED_EPISODE_S = 10.0  # logs of release 0.1.0 do not say when an alert's episode began


@dataclass(frozen=True)
class Breakdown:
    key: str
    groups: dict[str, Totals]
    n_omitted: int

    @property
    def most_calls(self) -> int:
        return max(group.n_calls for group in self.groups.values())

    @property
    def highest_rate(self) -> float:
        """The end of its chart's scale."""
        return min(max(group.rate_range[1] for group in self.groups.values()) // 0.1 / 10 + 0.1, 1)


def to_html(
    selection: Selection,
    calls: Sequence[Summary],
    failures: Sequence[str],
    keys: Sequence[str],
    urls: RecordingUrl | None,
    n_skipped_lines: int,
) -> bytes:
    """It has a breakdown for each of `keys` or, with none, the usual ones."""
    folder = files(__package__)
    script, style = (folder.joinpath(name).read_text("utf-8") for name in ("page.js", "page.css"))
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"clock": clock, "count": count, "tags": describe_tags}
    shown = heapq.nlargest(MOST_CALLS, calls, key=lambda call: call.trouble)
    drawn = _drawn(shown)
    emotions = {e for call in drawn for stream in call.call.streams for e in stream.emotions}
    totals, times = total(calls), [call.began for call in calls if call.began]
    notices = Counter(kind for c in calls for stream in c.call.streams for kind in stream.notices)
    watched = dict.fromkeys(emotion for call in calls for emotion in call.watched)
    page = environment.from_string(folder.joinpath("page.html").read_text("utf-8")).render(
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
        colour=lambda emotion: style_of(emotion).web,
        sides=_sides,
        timeline=_timeline,
        alerts=_alerts,
        lost_packets=lambda side: sum(p.stream.end.lost_packets for p in side if p.stream.end),
        episode_start_s=_episode_start_s,
        audio_link=audio_link,
        recorder_link=lambda call: recorder_link(call, urls),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=Markup(STYLE + style),
        most={"sides": MOST_SIDES, "alerts": MOST_ALERTS, "failures": MOST_FAILURES},
        small_group=SMALL_GROUP,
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
    largest = set(heapq.nlargest(MOST_GROUPS, groups, key=lambda value: groups[value].n_calls))
    kept = {value: totals for value, totals in groups.items() if value in largest}
    if key == HOUR and (hours := [int(value[:2]) for value in kept if value]):
        kept = {f"{hour:02}:00": Totals() for hour in range(hours[0], hours[-1])} | kept
        kept = dict(sorted(kept.items()))
    return Breakdown(key, kept, len(groups) - len(largest))


def _sides(call: Summary) -> list[list[CallPart]]:
    """Any with alerts first."""
    sides = call.call.wanted_sides
    return sorted(sides, key=lambda side: -sum(len(part.stream.alerts) for part in side))


def _alerts(side: list[CallPart]) -> list[tuple[float, Alert]]:
    """Each with the offset of its stream."""
    return [(part.offset_s, alert) for part in side for alert in part.stream.alerts]


def _episode_start_s(alert: Alert) -> float:
    return max(alert.at - UNSTATED_EPISODE_S, 0) if alert.start is None else alert.start


def _timeline(side: list[CallPart], duration_s: float) -> Markup:
    """A path of strokes for each emotion, and one for the alerts."""
    scale = TIMELINE_STEPS / max(duration_s, 1.0)
    strokes: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
    for part in side:
        for start_s, end_s, emotion in part.spans():
            if end_s > start_s:
                strokes[emotion].add((int(start_s * scale), int((end_s - start_s) * scale) or 1))
    paths = [
        f'<path stroke="{style_of(emotion).web}" d="'
        + "".join([f"M{x} 10h{width}" for x, width in sorted(strokes[emotion])])
        + '"/>'
        for emotion in sorted(strokes, key=lambda emotion: emotion in (ANGER, UNANALYSED))
    ]
    alerts = {int((offset_s + alert.at) * scale) for offset_s, alert in _alerts(side)}
    if marks := "".join(f"M{x - 3} 10h3" for x in sorted(alerts)):
        paths.append(f'<path class="mark" d="{marks}"/>')
    frame = f'class="timeline" viewBox="0 0 {TIMELINE_STEPS} 20" preserveAspectRatio="none"'
    return Markup(f"<svg {frame}>{''.join(paths)}</svg>")
