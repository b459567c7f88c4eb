"""Look up the streams of a call, and the latest stream of each of its legs."""

from collections.abc import Hashable
from itertools import islice
from typing import NamedTuple

from streamemo.sources.frames import Open
from streamemo.sources.source import Source

MOST_SIDES = 64  # of one call that are compared; a sender may give all its calls one id


class CallKey(NamedTuple):
    call: Hashable | None
    leg: Hashable  # the call and role or, with no role, where the stream came from


def call_key(source: Source, opened: Open, role: str | None) -> CallKey:
    scope = None if source.is_live else id(source)  # a recording's ids mean nothing outside it
    if opened.connection:
        return CallKey(None, (scope, opened.connection))
    call = (scope, opened.call) if opened.call else None
    return CallKey(call, (call, role) if call and role else (scope, opened.name))


class CallIndex:
    """Streams are known by their numbers."""

    def __init__(self) -> None:
        self._sides: dict[Hashable, dict[int, None]] = {}  # in the order in which they opened
        self._latest: dict[Hashable, int] = {}

    def sides(self, key: CallKey) -> list[int]:
        """Newest first."""
        return list(islice(reversed(self._sides.get(key.call, {})), MOST_SIDES))

    def latest(self, key: CallKey) -> int | None:
        return self._latest.get(key.leg)

    def add(self, key: CallKey, number: int) -> None:
        self._latest[key.leg] = number
        if key.call:
            self._sides.setdefault(key.call, {})[number] = None

    def remove(self, key: CallKey, number: int) -> None:
        if self._latest.get(key.leg) == number:
            del self._latest[key.leg]
        if key.call:
            del self._sides[key.call][number]
            if not self._sides[key.call]:
                del self._sides[key.call]
