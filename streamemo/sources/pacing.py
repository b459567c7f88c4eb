"""Keep time: play a recording at its own speed, and notice when a server has been held up."""

import time
from threading import Event

STEP_S = 0.02
STALL_S = 0.1


class Pacer:
    def __init__(self, stop: Event) -> None:
        self._stop = stop
        self._began = time.monotonic()

    def wait_until(self, position_s: float) -> None:
        self._stop.wait(self._began + position_s - time.monotonic())


class StallWatch:
    """For a loop that turns many times a second, unless the whole process is held up."""

    def __init__(self) -> None:
        self._turned_s = time.monotonic()

    def stalled_s(self, now_s: float) -> float:
        """How long it was held up since the last call, or 0."""
        elapsed_s, self._turned_s = now_s - self._turned_s, now_s
        return elapsed_s if elapsed_s > STALL_S else 0.0
