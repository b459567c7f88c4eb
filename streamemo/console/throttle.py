"""Slow down the guessing of passwords. No I/O."""

import threading
from collections import deque
from typing import NamedTuple

WINDOW_S = 300.0
# A stranger at one address cannot lock a user out, and colleagues who share one seldom can.
MOST_FOR_NAME_AT_ADDRESS, MOST_AT_ADDRESS, MOST_FOR_NAME = 5, 30, 50


class _Attempt(NamedTuple):
    time_s: float
    name: str
    address: str


class Throttle:
    """An attempt counts as a failure until it is `forgiven`, so sending many at once is no gain."""

    def __init__(self) -> None:
        self._attempts: deque[_Attempt] = deque()
        self._lock = threading.Lock()

    def wait_s(self, name: str, address: str, now_s: float) -> float:
        """0 if it may try now."""
        with self._lock:
            while self._attempts and self._attempts[0].time_s <= now_s - WINDOW_S:
                self._attempts.popleft()
            at_address = [each for each in self._attempts if each.address == address]
            for attempts, most in (
                ([each for each in at_address if each.name == name], MOST_FOR_NAME_AT_ADDRESS),
                (at_address, MOST_AT_ADDRESS),
                ([each for each in self._attempts if each.name == name], MOST_FOR_NAME),
            ):
                if len(attempts) >= most:
                    return attempts[-most].time_s + WINDOW_S - now_s
            self._attempts.append(_Attempt(now_s, name, address))
            return 0.0

    def forgive(self, name: str, address: str) -> None:
        with self._lock:
            self._attempts = deque(a for a in self._attempts if a[1:] != (name, address))
