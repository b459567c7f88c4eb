"""The alert stage: utterances in, and one alert out for each episode of a sustained emotion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from streamemo.errors import StreamemoError
from streamemo.events import ANGER, Alert, Utterance
from streamemo.labels import canonical_label
from streamemo.text import clock

# An episode is over once the seconds in the window have fallen to this share of the threshold.
RELEASE = 0.25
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

    def missing_from(self, emotions: Sequence[str]) -> list[str]:
        """Those that it watches for, and a model with these emotions could never name."""
        return sorted(set(self.emotions) - set(map(canonical_label, emotions)))

    def require(self, emotions: Sequence[str]) -> None:
        if missing := self.missing_from(emotions):
            raise StreamemoError(f"the model has no {missing[0]}: it has {', '.join(emotions)}")


@dataclass(frozen=True, slots=True)
class _Evidence:
    end_s: float
    length_s: float
    counted_s: float
    emotion: str  # the likeliest of those watched for
    is_named: bool  # whether its event gives it that emotion


class AlertTracker:
    """Applies a rule to one stream, whose model has these emotions."""

    def __init__(self, rule: AlertRule, emotions: Sequence[str]) -> None:
        self._in_episode = False
        self._rule = rule
        self._watched = [name for name in emotions if canonical_label(name) in rule.emotions]
        self._recent: list[_Evidence] = []

    def resume(self, earlier: "AlertTracker", elapsed_s: float) -> None:
        """Go on from a tracker whose stream began `elapsed_s` before this one."""
        self._in_episode = earlier._in_episode
        self._recent = [replace(e, end_s=e.end_s - elapsed_s) for e in earlier._recent]

    def process(self, utterance: Utterance) -> tuple[Utterance, Alert | None]:
        """The utterance, marked if it falls within an episode, and any alert that it raises."""
        alert = self._add(utterance)
        marked = structs.replace(utterance, alerting=True) if self._in_episode else utterance
        return marked, alert

    def _add(self, utterance: Utterance) -> Alert | None:
        rule, chances = self._rule, utterance.probabilities
        start_s, end_s = utterance.start, utterance.end
        if self._seconds_before(start_s) <= RELEASE * rule.threshold_s:
            self._in_episode = False
        chance = sum(chances[name] for name in self._watched)
        if (share := min((chance - DOUBTFUL) / (CERTAIN - DOUBTFUL), 1.0)) > 0:
            leader = max(self._watched, key=chances.__getitem__)
            counted_s = share * self._countable_s(start_s, end_s)
            is_named = utterance.emotion == leader
            self._recent.append(_Evidence(end_s, end_s - start_s, counted_s, leader, is_named))
        if self._seconds_before(end_s) < rule.threshold_s or self._in_episode:
            return None
        self._in_episode = True
        leader = max(
            self._watched, key=lambda x: sum(e.counted_s for e in self._recent if e.emotion == x)
        )
        text = f"{self._describe(leader)} in the last {rule.window_s:g} s, at {clock(end_s)}"
        return Alert(rule=rule.name, emotion=leader, at=end_s, text=text)

    def _countable_s(self, start_s: float, end_s: float) -> float:
        rule = self._rule
        counts_breaths = self._recent and rule.threshold_s > TALKING_SHARE * rule.window_s
        if counts_breaths and start_s - self._recent[-1].end_s <= LONGEST_BREATH_S:
            return end_s - self._recent[-1].end_s
        share = max(MOST_SHARE, UTTERANCE_EVERY_S / rule.window_s)
        return min(end_s - start_s, max(MOST_PER_UTTERANCE_S, share * rule.threshold_s))

    def _seconds_before(self, now_s: float) -> float:
        while self._recent and self._recent[0].end_s <= now_s - self._rule.window_s:
            del self._recent[0]
        return sum(evidence.counted_s for evidence in self._recent)

    def _describe(self, leader: str) -> str:
        """In the utterances' own lengths and emotions, so that it agrees with the log."""
        seconds = dict.fromkeys([*self._watched, f"possible {leader}"], 0.0)
        for evidence in self._recent:
            name = evidence.emotion if evidence.is_named else f"possible {leader}"
            seconds[name] += evidence.length_s
        return " and ".join(f"{s:.{int(s < 1)}f} s of {name}" for name, s in seconds.items() if s)
