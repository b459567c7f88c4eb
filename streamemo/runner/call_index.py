"""Which open streams share a call, and which earlier stream a new one goes on from. No I/O."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice

from streamemo.runner.worker_queue import Lane
from streamemo.sources.frames import Admission, Open, Source
from streamemo.sources.tracks import LIVE_PATIENCE_S

MOST_SIDES = 64  # of one call that are compared; a sender may give all its calls one id
MOST_RESUMABLE = 2000  # each keeps a baseline in a worker


@dataclass(slots=True, eq=False)
class Route:
    """A stream, as the router knows it. Its times are on its source's clock."""

    stream: int
    source: Source
    call: Hashable | None  # a recording's call ids mean nothing outside it
    leg: Hashable  # its call and role or, with no role, where it came from
    role: str | None
    heard_s: float
    lane: Lane
    admission: Admission = Admission.ANALYSED
    resumable_s: float = 0.0
    has_heard_side: bool = False  # whether its call has had a side that is not left out


def call_and_leg(source: Source, opened: Open) -> tuple[Hashable | None, Hashable]:
    scope = None if source.live else id(source)
    if opened.connection:
        return None, (scope, opened.connection)
    call = (scope, opened.call) if opened.call else None
    return call, (call, opened.role) if call and opened.role else (scope, opened.name)


class CallDirectory:
    def __init__(self) -> None:
        self.resumable: dict[int, Route] = {}  # closed for now, oldest first
        self._sides: dict[Hashable, dict[int, Route]] = {}
        self._latest: dict[Hashable, Route] = {}  # by leg

    def sides(self, call: Hashable | None) -> list[Route]:
        """The call's streams that are open or may be resumed."""
        return list(islice(reversed(self._sides.get(call, {}).values()), MOST_SIDES))

    def earlier(self, leg: Hashable, now_s: float) -> Route | None:
        """One that is still open counts if it has fallen silent, as a broken connection does."""
        route = self._latest.get(leg)
        if route is None:
            return None
        if route.stream in self.resumable:
            return route if now_s - route.heard_s <= route.resumable_s else None
        return route if route.source.live and now_s - route.heard_s > LIVE_PATIENCE_S else None

    def add(self, route: Route, earlier: Route | None) -> None:
        if earlier and earlier.stream in self.resumable:
            self.close(earlier, 0.0)
        self._latest[route.leg] = route
        if route.call:
            self._sides.setdefault(route.call, {})[route.stream] = route

    def close(self, route: Route, resumable_s: float) -> None:
        self.resumable.pop(route.stream, None)
        is_latest = self._latest.get(route.leg) is route
        if is_latest and resumable_s:
            route.resumable_s, self.resumable[route.stream] = resumable_s, route
            return
        if is_latest:
            del self._latest[route.leg]
        if (sides := self._sides.get(route.call)) and sides.pop(route.stream, None) and not sides:
            del self._sides[route.call]

    def expire(self, now_s: float) -> list[Route]:
        """Forget, and return, those that will not be resumed. `now_s` is the live clock."""
        n_over = len(self.resumable) - MOST_RESUMABLE
        expired = [
            route
            for place, route in enumerate(self.resumable.values())
            if place < n_over or (route.source.live and now_s - route.heard_s > route.resumable_s)
        ]
        for route in expired:
            self.close(route, 0.0)
        return expired
