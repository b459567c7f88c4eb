"""How a live stream has sounded lately, in the emotions that its alert watches for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from streamemo.events import Utterance

HALF_LIFE_S = 15.0
TREND_STEP = 0.1


@dataclass(slots=True)
class RecentTone:
    emotions: Sequence[str]
    _seconds: float = 0.0
    _until_s: float = 0.0
    _fast_mean: float = 0.0  # two running means of their probability
    _slow_mean: float = 0.0

    def add(self, utterance: Utterance) -> None:
        chance = utterance.chance_of(self.emotions)
        self._seconds = self.seconds(utterance.end) + chance * (utterance.end - utterance.start)
        self._until_s = utterance.end
        self._fast_mean += 0.5 * (chance - self._fast_mean)
        self._slow_mean += 0.15 * (chance - self._slow_mean)

    def seconds(self, position_s: float) -> float:
        """Of those emotions by their probability, fading with time."""
        return self._seconds * math.exp2(min(self._until_s - position_s, 0) / HALF_LIFE_S)

    @property
    def trend(self) -> int:
        """1 if they are rising, -1 if they are falling."""
        rise = self._fast_mean - self._slow_mean
        return (rise > TREND_STEP) - (-rise > TREND_STEP)
