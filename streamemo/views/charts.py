"""The templates, timelines and breakdowns that the report's page and the console share."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import jinja2
from markupsafe import Markup

from streamemo.calls.totals import HOUR, Totals
from streamemo.calls.unanalysed_time import UNANALYSED, Span
from streamemo.events import ANGER
from streamemo.tags import describe_tags
from streamemo.text import clock, count, printable
from streamemo.transcript import describe_counts, describe_cue
from streamemo.views.timeline import style_of

MOST_GROUPS = 400
SMALL_GROUP = 20
TIMELINE_STEPS = 500
# These differ in shape too, so that a timeline reads without colour.
_SHAPES = {ANGER: "tall", UNANALYSED: "dashed"}


def make_templates(package: str, folder: str) -> jinja2.Environment:
    """A package's own, and the macros in `charts.html`. All text is escaped."""
    loaders = [jinja2.PackageLoader(package, folder), jinja2.PackageLoader(__package__, "shared")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.filters |= {"clock": clock, "count": count, "tags": describe_tags}
    templates.filters |= {"number": "{:,}".format, "percent": "{:.0%}".format}
    templates.filters |= {"cue": describe_cue, "cue_counts": describe_counts}
    templates.globals |= {"colour": lambda emotion: style_of(emotion).web}
    templates.globals |= {"timeline": timeline, "small_group": SMALL_GROUP}
    return templates


@dataclass(frozen=True)
class Breakdown:
    key: str
    groups: dict[str, Totals]
    n_omitted: int

    @staticmethod
    def of(key: str, groups: Mapping[str, Totals], empty: Callable[[], Totals]) -> Breakdown:
        """The largest of these groups, in their order. Hours with no calls are filled in."""
        largest = set(heapq.nlargest(MOST_GROUPS, groups, key=lambda value: groups[value].n_calls))
        kept = {value: totals for value, totals in groups.items() if value in largest}
        if key == HOUR and (hours := sorted(int(value[:2]) for value in kept if value)):
            kept = {f"{hour:02}:00": empty() for hour in range(hours[0], hours[-1])} | kept
            kept = dict(sorted(kept.items()))
        return Breakdown(key, kept, len(groups) - len(largest))

    @property
    def most_calls(self) -> int:
        return max(group.n_calls for group in self.groups.values())

    @property
    def highest_rate(self) -> float:
        """The end of its chart's scale."""
        return min(max(group.rate_range[1] for group in self.groups.values()) // 0.1 / 10 + 0.1, 1)


def timeline(
    spans: Iterable[Span], alerts_s: Iterable[float], duration_s: float, from_s: float = 0.0
) -> Markup:
    """A path of strokes for each emotion, and one for the alerts."""
    scale = TIMELINE_STEPS / max(duration_s, 1.0)
    strokes: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
    for start_s, end_s, emotion in spans:
        if end_s > max(start_s, from_s):
            width = int((end_s - start_s) * scale) or 1
            strokes[emotion].add((int((start_s - from_s) * scale), width))
    paths = [
        f'<path class="{_SHAPES.get(emotion, "")}" stroke="{style_of(emotion).web}" d="'
        + "".join([f"M{x} 10h{width}" for x, width in sorted(strokes[emotion])])
        + '"/>'
        for emotion in sorted(strokes, key=lambda emotion: emotion in _SHAPES)
    ]
    alerts = {int((at_s - from_s) * scale) for at_s in alerts_s}
    if marks := "".join(f"M{x - 3} 10h3" for x in sorted(alerts)):
        paths.append(f'<path class="mark" d="{marks}"/>')
    frame = f'class="timeline" viewBox="0 0 {TIMELINE_STEPS} 20" preserveAspectRatio="none"'
    return Markup(f'<svg {frame} aria-hidden="true">{"".join(paths)}</svg>')
