"""Add calls up, in all or by their tags, hours or days."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streamemo.calls.summary import Analysed, Outcome, Summary

HOUR, DAY = "hour", "day"
Z_95 = 1.96


@dataclass(slots=True)
class Totals:
    n_calls: int = 0
    n_analysed: int = 0  # at least in part. Only these could have alerted
    n_incomplete: int = 0
    n_alerted: int = 0
    n_calmed: int = 0  # or calming
    n_alerts: int = 0
    duration_s: float = 0.0
    watched_s: float = 0.0
    unanalysed_s: float = 0.0
    cues: Counter[str] | None = None  # by kind, if words were on for any

    def add(self, call: Summary) -> None:
        self.n_calls += 1
        self.duration_s += call.duration_s
        self.watched_s += call.watched_s
        self.unanalysed_s += call.unanalysed_s
        self.n_analysed += call.analysed is not Analysed.NOT or call.n_alerts > 0
        self.n_incomplete += call.analysed is not Analysed.FULLY
        if call.cues is not None:
            self.cues = (self.cues or Counter()) + call.cues
        if call.n_alerts:
            self.n_alerted += 1
            self.n_alerts += call.n_alerts
            self.n_calmed += call.outcome in (Outcome.CALMED, Outcome.CALMING)

    @property
    def alert_rate(self) -> float | None:
        return self.n_alerted / self.n_analysed if self.n_analysed else None

    @property
    def rate_range(self) -> tuple[float, float]:
        return share_range(self.n_alerted, self.n_analysed)


def share_range(n_found: int, n: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    if not n:
        return 0.0, 1.0
    z2 = Z_95**2
    centre, spread = n_found + z2 / 2, Z_95 * math.sqrt(n_found * (n - n_found) / n + z2 / 4)
    return max((centre - spread) / (n + z2), 0.0), min((centre + spread) / (n + z2), 1.0)


def total(calls: Iterable[Summary]) -> Totals:
    totals = Totals()
    for call in calls:
        totals.add(call)
    return totals


def break_down(calls: Iterable[Summary], keys: Sequence[str]) -> dict[tuple[str, ...], Totals]:
    """In the order of their values. That of a call without the tag is empty, and comes last."""
    groups: defaultdict[tuple[str, ...], Totals] = defaultdict(Totals)
    for call in calls:
        groups[tuple([group_of(call, key) for key in keys])].add(call)
    return dict(sorted(groups.items(), key=lambda pair: list(map(group_order, pair[0]))))


def group_of(call: Summary, key: str) -> str:
    if key not in (HOUR, DAY):
        return call.tags.get(key, "")
    if call.began is None:
        return ""
    return f"{call.began.hour:02}:00" if key == HOUR else call.began.date().isoformat()


def group_order(value: str) -> tuple[bool, str]:
    return not value, value.zfill(32) if value.isdecimal() else value.casefold()
