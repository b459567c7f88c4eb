"""Catches against false alerts at each sensitivity, and the one that suits a budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from streamemo.console.store.cases import RIGHT, WRONG
from streamemo.console.store.verdicts import JudgedAlerts
from streamemo.model.model import Model
from streamemo.monitor.alert_rule import AlertRule
from streamemo.monitor.alerts import Heard, make_score
from streamemo.monitor.anger_score import HIGHEST
from streamemo.rules.parsing import LOWEST_SENSITIVITY
from streamemo.training.calls.analysis import AnalysedCall
from streamemo.training.calls.replay import alerts_of
from streamemo.training.evaluation.call_scores import Estimate, rate_per_hour, share_of

SENSITIVITIES = (0.25, 0.33, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0)
# Logged scores stop rising at HIGHEST, so they tell nothing of a stricter alert than this.
LOGGED_THRESHOLDS = (HIGHEST - 0.01, 1.4, 1.3, 1.2, 1.1, 1.0)
FEWEST_SAMPLED = 30  # judged calls with no alert, for their misses to be estimated


@dataclass(frozen=True)
class Point:
    sensitivity: float
    false_alerts_per_hour: Estimate
    caught: Estimate | None  # of all the angry calls, if that can be known
    kept: Estimate | None = None  # of the alerts that were judged right

    @property
    def gain(self) -> Estimate | None:
        return self.caught or self.kept


def alerts_by_sensitivity(
    model: Model, rule: AlertRule | None, sensitivities: Sequence[float], heard: list[Heard]
) -> list[int]:
    return [len(alerts_of(heard, partial(make_score, model, rule, s))) for s in sensitivities]


def curve_of_calls(
    calls: Sequence[AnalysedCall[list[int]]], sensitivities: Sequence[float], calm_hours: float
) -> list[Point]:
    """Their streams are from `alerts_by_sensitivity`."""
    points = []
    for place, sensitivity in enumerate(sensitivities):
        counts = [(c.recording.is_angry, sum(stream[place] for stream in c.streams)) for c in calls]
        if rate := rate_per_hour([n for is_angry, n in counts if not is_angry], calm_hours):
            caught = share_of([n > 0 for is_angry, n in counts if is_angry])
            points.append(Point(sensitivity, rate, caught))
    return points


def curve_of_verdicts(judged: JudgedAlerts) -> list[Point]:
    """Only stricter alerts than the one that was judged. Those with no verdict are taken to be
    wrong as often as the others are."""
    right_peaks = [peak for peak, verdict in judged.alerts if verdict == RIGHT]
    points = []
    for threshold in LOGGED_THRESHOLDS:
        verdicts = [verdict for peak, verdict in judged.alerts if peak >= threshold]
        n_judged, n_wrong = len(verdicts) - verdicts.count(None), verdicts.count(WRONG)
        hours = judged.hours * (n_judged / len(verdicts) if n_judged else 1.0)
        rate = rate_per_hour([1] * (n_wrong if n_judged else len(verdicts)), hours)
        sensitivity = round(judged.setting.sensitivity / threshold, 3)
        if rate and sensitivity >= LOWEST_SENSITIVITY:
            kept = share_of([peak >= threshold for peak in right_peaks])
            points.append(Point(sensitivity, rate, None, kept))
    return [replace(point, caught=_caught(judged, point.kept)) for point in points]


def choose(points: Sequence[Point], budget: float, present: float) -> Point:
    """The most sensitive that the budget allows, unless a stricter one catches as many.

    To go past the `present` sensitivity, the whole interval must be within the budget. Points are
    tried from the strictest, and the first to fail ends the search, so none passes by luck alone.
    No budget makes it so strict that it catches nothing.
    """
    useful = [point for point in points if not point.gain or point.gain.value > 0]
    strictest = min(useful[0].sensitivity, present) if useful else present
    chosen, *others = [point for point in points if point.sensitivity >= strictest] or points[-1:]
    for point in others:
        rate, is_bolder = point.false_alerts_per_hour, point.sensitivity > present
        if (rate.high if is_bolder else rate.value) > budget:
            break
        if not is_bolder or (point.caught and chosen.caught and point.caught > chosen.caught):
            chosen = point
    return chosen


def _caught(judged: JudgedAlerts, kept: Estimate | None) -> Estimate | None:
    """Only a random sample of the calls with no alert can tell how many were missed."""
    if kept is None or judged.n_sampled < FEWEST_SAMPLED:
        return None
    verdicts = [verdict for _, verdict in judged.alerts if verdict]
    n_right = len(judged.alerts) * verdicts.count(RIGHT) / len(verdicts)
    missed = share_of([n < judged.n_sampled_missed for n in range(judged.n_sampled)])
    assert missed
    pairs = zip(kept, (missed.value, missed.high, missed.low), strict=True)
    return Estimate(*(k * n_right / (n_right + m * judged.n_quiet_calls) for k, m in pairs))
