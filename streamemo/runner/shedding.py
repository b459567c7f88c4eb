"""The rule for overload: stop analysing the newest calls, so that the rest stay on time."""

import math
from collections.abc import Iterable

LATE_S = 0.4
ON_TIME_S = 0.12
PATIENCE_S = 1.0  # a shorter spell of lateness is a burst, not overload
STEP_S = 0.5
FEWEST_KEPT, MOST_KEPT = 0.25, 0.75  # of the calls at each step: the later it is, the fewer
RESUME_SHARE = 0.1  # of the calls being analysed, at each step


class Shedder:
    """Streams are numbered in the order in which they opened."""

    def __init__(self) -> None:
        self.shed: set[int] = set()
        self._late_since_s = math.inf
        self._busy_s = self._acted_s = -math.inf

    def update(
        self, now_s: float, lag_s: float, live: Iterable[int]
    ) -> tuple[list[int], list[int]]:
        """The streams to stop analysing now, and those to take up again."""
        self._late_since_s = min(self._late_since_s, now_s) if lag_s > LATE_S else math.inf
        if lag_s > ON_TIME_S:
            self._busy_s = now_s
        if now_s - self._acted_s < STEP_S:
            return [], []
        dropped: list[int] = []
        resumed: list[int] = []
        if now_s - self._late_since_s >= PATIENCE_S:
            active = sorted(set(live) - self.shed)
            kept = min(max(LATE_S / lag_s, FEWEST_KEPT), MOST_KEPT)
            dropped = active[max(math.floor(len(active) * kept), 1) :]
        elif self.shed and now_s - self._busy_s >= PATIENCE_S:
            resumed = sorted(self.shed)[: 1 + int(len(set(live) - self.shed) * RESUME_SHARE)]
        if dropped or resumed:
            self._acted_s = now_s
            self.shed.symmetric_difference_update(dropped + resumed)
        return dropped, resumed

    def forget(self, stream: int) -> None:
        self.shed.discard(stream)
