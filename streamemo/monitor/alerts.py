"""Raise one alert for each episode of a sustained emotion."""

from collections import deque
from dataclasses import dataclass

from streamemo.errors import StreamemoError
from streamemo.events import ANGER, Alert
from streamemo.text import clock

# An episode is over once the seconds in the window have fallen to this share of the threshold.
RELEASE = 0.25
# An utterance counts for none of its length at the first probability, and all at the second.
DOUBTFUL, CERTAIN = 0.25, 0.4
# A sharp remark or two, however long, is not an episode. So an utterance counts for this much at
# most or, so that a high threshold stays within reach, for this share of it.
MOST_PER_UTTERANCE_S, MOST_SHARE = 1.2, 0.2


@dataclass(frozen=True)
class AlertRule:
    """Alert at `threshold_s` seconds of these emotions within the last `window_s`.

    Seconds are counted, not shares, so that a calm second voice cannot dilute them.
    """

    emotions: tuple[str, ...] = (ANGER,)
    threshold_s: float = 3.5
    window_s: float = 30.0

    def __post_init__(self) -> None:
        if not 0 < self.threshold_s <= self.window_s <= 86_400:
            raise StreamemoError(
                f"the alert threshold ({self.threshold_s:g} s) must be above 0 and within its "
                f"window ({self.window_s:g} s), which is a day at most"
            )

    @property
    def name(self) -> str:
        return f"{'+'.join(self.emotions)}>={self.threshold_s:g}s/{self.window_s:g}s"


class AlertWatch:
    """Applies a rule to one stream's utterances."""

    def __init__(self, rule: AlertRule) -> None:
        self.active = False
        self._rule = rule
        self._recent: deque[tuple[float, float, str]] = deque()  # end, seconds counted, emotion

    def observe(self, start_s: float, end_s: float, chances: dict[str, float]) -> Alert | None:
        rule = self._rule
        if self._seconds_before(start_s) <= RELEASE * rule.threshold_s:
            self.active = False
        watched = {emotion: chances.get(emotion, 0.0) for emotion in rule.emotions}
        share = min((sum(watched.values()) - DOUBTFUL) / (CERTAIN - DOUBTFUL), 1.0)
        if share > 0:
            leader = max(watched, key=watched.__getitem__)
            most_s = max(MOST_PER_UTTERANCE_S, MOST_SHARE * rule.threshold_s)
            self._recent.append((end_s, share * min(end_s - start_s, most_s), leader))
        total_s = self._seconds_before(end_s)
        if self.active or total_s < rule.threshold_s:
            return None
        self.active = True
        emotion = max(rule.emotions, key=lambda e: sum(s for _, s, x in self._recent if x == e))
        text = f"{total_s:.0f} s of {emotion} in the last {rule.window_s:g} s, at {clock(end_s)}"
        return Alert(rule=rule.name, emotion=emotion, at=end_s, text=text)

    def _seconds_before(self, now_s: float) -> float:
        while self._recent and self._recent[0][0] <= now_s - self._rule.window_s:
            self._recent.popleft()
        return sum(seconds for _, seconds, _ in self._recent)
