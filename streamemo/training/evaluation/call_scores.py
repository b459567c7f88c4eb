"""Score alerts on whole calls. Each figure has a 95% interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from streamemo.calls.totals import share_range

TAIL = 0.025


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share_of(outcomes: Sequence[bool]) -> Estimate | None:
    n, n_true = len(outcomes), sum(outcomes)
    return Estimate(n_true / n, *share_range(n_true, n)) if n else None


def rate_per_hour(counts: Sequence[int], hours: float) -> Estimate | None:
    """`counts` are by call. Poisson's exact interval, widened if they come several to a call."""
    if hours <= 0:
        return None
    total = sum(counts)
    clumping = sum(n * n for n in counts) / total if total else 1.0
    n_clumps = total / clumping
    low = stats.gamma.ppf(TAIL, n_clumps) if total else 0.0
    high = stats.gamma.ppf(1 - TAIL, n_clumps + 1)
    return Estimate(total / hours, float(low * clumping / hours), float(high * clumping / hours))


def hours_to_show(rate: float) -> float:
    """With no alert in this many hours, the whole interval is below this rate."""
    return float(-np.log(TAIL) / rate)


def median_of(values: Sequence[float]) -> Estimate | None:
    """The interval is between two of the values. With under six, no two are sure enough."""
    if len(values) < 6:
        return Estimate(float(np.median(values)), 0.0, np.inf) if values else None
    ordered, n_outside = sorted(values), max(int(stats.binom.ppf(TAIL, len(values), 0.5)) - 1, 0)
    return Estimate(float(np.median(values)), ordered[n_outside], ordered[-1 - n_outside])
