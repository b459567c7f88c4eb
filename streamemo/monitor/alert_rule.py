"""A rule that the user sets in place of the model's own alert: so many seconds within a window."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from streamemo.errors import StreamemoError
from streamemo.events import ANGER
from streamemo.labels import canonical_label
from streamemo.monitor.evidence import Evidence, Score

if TYPE_CHECKING:  # it loads NumPy, which `import streamemo` must not
    from streamemo.monitor.tone import Tone

# An utterance counts for none of its length at the first probability, and all at the second.
DOUBTFUL, CERTAIN = 0.25, 0.4
# A sharp remark or two, however long, is not an episode. So an utterance counts for this much at
# most or, so that a high threshold stays within reach, for this share of it.
MOST_PER_UTTERANCE_S, MOST_SHARE = 1.2, 0.2
# Unbroken talk ends an utterance at least this often. In a window too short to hold five, each must
# count for more.
UTTERANCE_EVERY_S = 6.0
# Nobody talks for much more than half the time, so a rule that asks for more counts breaths too.
TALKING_SHARE, LONGEST_BREATH_S = 0.5, 1.5


@dataclass(frozen=True)
class AlertRule:
    """Alert at `threshold_s` seconds of these emotions within the last `window_s`.

    Seconds are counted, not shares, so that a calm second voice cannot dilute them. `emotions` may
    be spelt as on the command line, such as "Angry,sad"; it becomes a tuple of their usual names.
    """

    emotions: Sequence[str] = (ANGER,)
    threshold_s: float = 3.5
    window_s: float = 30.0

    def __post_init__(self) -> None:
        typed = self.emotions.split(",") if isinstance(self.emotions, str) else self.emotions
        emotions = tuple(dict.fromkeys(filter(None, map(canonical_label, typed))))
        object.__setattr__(self, "emotions", emotions)
        if not emotions:
            raise StreamemoError("an alert rule needs an emotion to watch for")
        if not 0 < self.threshold_s <= self.window_s <= 86_400:
            raise StreamemoError(
                f"the alert threshold ({self.threshold_s:g} s) must be above 0 and within its "
                f"window ({self.window_s:g} s), which is a day at most"
            )

    @property
    def name(self) -> str:
        return f"{'+'.join(self.emotions)}>={self.threshold_s:g}s/{self.window_s:g}s"

    def at_sensitivity(self, sensitivity: float) -> AlertRule:
        threshold_s = min(self.threshold_s / sensitivity, self.window_s)
        return self if sensitivity == 1 else replace(self, threshold_s=round(threshold_s, 3))

    def missing_from(self, emotions: Sequence[str]) -> list[str]:
        """Those that it watches for, and a model with these emotions could never name."""
        return sorted(set(self.emotions) - set(map(canonical_label, emotions)))

    def require(self, emotions: Sequence[str]) -> None:
        if missing := self.missing_from(emotions):
            raise StreamemoError(f"the model has no {missing[0]}: it has {', '.join(emotions)}")


@dataclass(frozen=True)
class NamedRule:
    """The part of a rule in a rules file that decides when a stream alerts."""

    name: str | None = None
    sensitivity: float = 1.0  # the threshold is divided by it
    seconds: AlertRule | None = None  # with None, the run's usual alert
    severity: str | None = None
    cue_weights: dict[str, float] = field(default_factory=dict)  # where they are not the usual


class RuleScore:
    """One stream's seconds within the rule's window, as a share of its threshold."""

    def __init__(self, rule: AlertRule, emotions: Sequence[str]) -> None:
        self.name = rule.name
        self.evidence: list[Evidence] = []
        self._rule = rule
        self._watched = [name for name in emotions if canonical_label(name) in rule.emotions]

    def take_threshold(self, other: Score) -> bool:
        if not (isinstance(other, RuleScore) and other._watched == self._watched):
            return False
        self.name, self._rule = other.name, other._rule
        return True

    def at(self, now_s: float) -> float:
        self.evidence = [e for e in self.evidence if e.end_s > now_s - self._rule.window_s]
        return sum(evidence.amount for evidence in self.evidence) / self._rule.threshold_s

    def add(self, tone: Tone, start_s: float, end_s: float) -> float:
        chances = tone.utterance.probabilities
        chance = sum(chances[name] for name in self._watched)
        if (share := min((chance - DOUBTFUL) / (CERTAIN - DOUBTFUL), 1.0)) > 0:
            leader = max(self._watched, key=chances.__getitem__)
            counted_s = share * self._countable_s(start_s, end_s)
            is_named = tone.utterance.emotion == leader
            self.evidence.append(Evidence(start_s, end_s, counted_s, leader, is_named))
        return self.at(end_s)

    def _countable_s(self, start_s: float, end_s: float) -> float:
        rule = self._rule
        counts_breaths = self.evidence and rule.threshold_s > TALKING_SHARE * rule.window_s
        if counts_breaths and start_s - self.evidence[-1].end_s <= LONGEST_BREATH_S:
            return end_s - self.evidence[-1].end_s
        share = max(MOST_SHARE, UTTERANCE_EVERY_S / rule.window_s)
        return min(end_s - start_s, max(MOST_PER_UTTERANCE_S, share * rule.threshold_s))
