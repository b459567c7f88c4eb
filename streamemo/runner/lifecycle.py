"""Admit streams, name them, and send each one's frames down one lane."""

import threading
import time
from collections import Counter
from collections.abc import Sequence

from streamemo.events import EndReason, NoticeKind
from streamemo.runner.call_index import CallDirectory, Route, call_and_leg
from streamemo.runner.worker_queue import Lane
from streamemo.sources.frames import (
    Admission,
    Admit,
    Audio,
    Close,
    Forget,
    Frame,
    Gap,
    Note,
    Open,
    Source,
)
from streamemo.sources.options import AGENT, UNKNOWN, UNNAMED
from streamemo.sources.tracks import ROLES_UNKNOWN

MOST_NOTES, NOTE_PERIOD_S = 20, 60.0  # of one kind, so that a flood of packets cannot fill the log
EXPIRE_S = 1.0
NO_SIDE = "the roles leave this stream out, and no other side of its call was analysed"
_MAY_BE_AGENT = {AGENT: Admission.AGENT, UNNAMED: Admission.UNNAMED, UNKNOWN: Admission.UNKNOWN}


class Router:
    """`max_streams` bounds the live streams that are analysed. Others wait their turn."""

    def __init__(self, lanes: Sequence[Lane], max_streams: int, analyse_agents: bool) -> None:
        self.opened: dict[int, Open] = {}  # until the stream's last event has been published
        self.waiting: dict[int, Route] = {}  # oldest first
        self.n_lost_packets = 0
        self._lanes, self._max_streams, self._analyse_agents = lanes, max_streams, analyse_agents
        self._lock = threading.Lock()
        self._routes: dict[int, Route] = {}
        self._calls = CallDirectory()
        self._batches: dict[Lane, list[Frame]] = {}
        self._n_analysed: Counter[Lane] = Counter()
        self._n_live = 0
        self._names: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._notes_since_s = self._expired_s = 0.0
        self._closed = False

    def send(self, source: Source, frames: list[Frame]) -> None:
        """Waits for room, unless the source is live."""
        with self._lock:
            if self._closed:
                return
            now_s = time.monotonic()
            self._batches = {lane: [] for lane in self._lanes}
            batches = self._batches
            for frame in frames:
                route = self._routes.get(frame.stream)
                if route is None or type(frame) is not Audio:
                    self._control(source, frame, route, now_s)
                else:
                    route.heard_s = now_s
                    batches[route.lane].append(frame)
            self._tidy(now_s)
            busy = [lane for lane, batch in batches.items() if batch]
            for lane in busy:
                lane.put(batches[lane], live=source.live)
        if not source.live:
            for lane in busy:
                lane.wait_for_room()

    def close_streams(self, source: Source, reason: EndReason) -> None:
        with self._lock:
            left = [number for number, route in self._routes.items() if route.source is source]
        self.send(source, [Close(number, reason) for number in left])

    def close(self) -> None:
        """End every stream, and ignore any source that is still blocked in a read."""
        with self._lock:
            self._closed = True
            for number, route in self._routes.items():
                route.lane.put([Close(number, EndReason.SHUTDOWN)], live=False)

    def reset_baseline(self, name: str) -> None:
        with self._lock:
            for number, route in self._routes.items():
                if (opened := self.opened.get(number)) and opened.name == name:
                    route.lane.reset_baseline(number)

    def _control(self, source: Source, frame: Frame, route: Route | None, now_s: float) -> None:
        if isinstance(frame, Open):
            self._open(source, frame, now_s if frame.clock_s is None else frame.clock_s)
        elif isinstance(frame, Close):
            self._close(frame, route)
        elif isinstance(frame, Note):
            self._note(source, frame, route)
        elif route:
            self.n_lost_packets += frame.n_packets if isinstance(frame, Gap) else 0
            self._batches[route.lane].append(frame)

    def _open(self, source: Source, opened: Open, now_s: float) -> None:
        role, opened.live = opened.role, source.live
        opened.role = None if role in (UNNAMED, UNKNOWN) else role
        call, leg = call_and_leg(source, opened)
        earlier, sides = self._calls.earlier(leg, now_s), self._calls.sides(call)
        if role is None and any(side.role for side in sides):
            role = UNNAMED
        lane = min(self._lanes, key=lambda lane: (self._n_analysed[lane], lane.n_streams))
        if earlier:  # its worker has the caller's baseline
            lane, opened.earlier = earlier.lane, earlier.stream
            opened.pause_s = max(now_s - earlier.heard_s, 0.0)
        route = Route(opened.stream, source, call, leg, role, now_s, lane)
        self._name(source, opened)
        self._routes[opened.stream], self.opened[opened.stream] = route, opened
        self._calls.add(route, earlier)
        lane.n_streams += 1
        self._enter(route)
        opened.admission = route.admission
        self._batches[lane].append(opened)
        self._compare_sides(route, sides, is_new=earlier is None or earlier.stream in self._routes)

    def _compare_sides(self, route: Route, others: list[Route], is_new: bool) -> None:
        """The sides of one call may arrive on different connections, in any order."""
        if any(side.role not in (AGENT, UNNAMED) for side in (route, *others)):
            for side in (route, *others):
                side.has_heard_side = True
        others = [other for other in others if other.stream in self._routes]
        if route.role is not None:
            for other in [other for other in others if other.role is None]:
                other.role = UNNAMED
                self._readmit(other)
        if is_new and len(others) == 1 and {route.role, others[0].role} <= {None, UNKNOWN}:
            fix = "" if route.role else ", so both are analysed: name them with --roles"
            self._note(
                route.source,
                Note(route.stream, NoticeKind.ROLES_UNKNOWN, ROLES_UNKNOWN + fix),
                route,
            )

    def _close(self, closing: Close, route: Route | None) -> None:
        if route:
            if route.admission is Admission.UNNAMED and not route.has_heard_side:
                self._note(
                    route.source, Note(route.stream, NoticeKind.UNKNOWN_ROLE, NO_SIDE), route
                )
            del self._routes[closing.stream]
            route.lane.n_streams -= 1
            self._leave(route)
            route.heard_s = route.heard_s if closing.clock_s is None else closing.clock_s
            self._calls.close(route, closing.resumable_s)
            closing.resumable_s *= closing.stream in self._calls.resumable
            self._batches[route.lane].append(closing)
        elif route := self._calls.resumable.get(closing.stream):
            self._calls.close(route, closing.resumable_s and route.resumable_s)
            if not closing.resumable_s:
                self._batches[route.lane].append(Forget(route.stream))

    def _enter(self, route: Route) -> None:
        if route.role in _MAY_BE_AGENT and not self._analyse_agents:
            route.admission = _MAY_BE_AGENT[route.role]
        elif route.source.live and self._n_live >= self._max_streams:
            route.admission, self.waiting[route.stream] = Admission.WAITING, route
        else:
            route.admission = Admission.ANALYSED
            self._n_analysed[route.lane] += 1
            self._n_live += route.source.live

    def _leave(self, route: Route) -> None:
        self.waiting.pop(route.stream, None)
        if route.admission is Admission.ANALYSED:
            self._n_analysed[route.lane] -= 1
            self._n_live -= route.source.live

    def _readmit(self, route: Route) -> None:
        before = route.admission
        self._leave(route)
        self._enter(route)
        if route.admission is not before:
            self._batches[route.lane].append(Admit(route.stream, route.admission))

    def _tidy(self, now_s: float) -> None:
        while self.waiting and self._n_live < self._max_streams:
            self._readmit(next(iter(self.waiting.values())))
        if now_s - self._expired_s > EXPIRE_S:
            self._expired_s = now_s
            for route in self._calls.expire(now_s):
                self._batches[route.lane].append(Forget(route.stream))

    def _name(self, source: Source, opened: Open) -> None:
        opened.name, opened.source = _encodable(opened.name), _encodable(opened.source)
        opened.call = opened.call and _encodable(opened.call)
        if "://" in source.name:  # a server may run for months, so its names are not remembered
            opened.name += f"#{opened.stream}"
        else:
            self._names[opened.name] += 1
            if (n_uses := self._names[opened.name]) > 1:
                if opened.call == opened.source:  # the channels of one recording
                    opened.call += f"#{n_uses}"
                opened.name += f"#{n_uses}"

    def _note(self, source: Source, note: Note, route: Route | None) -> None:
        note.message = _encodable(note.message)
        note.traceback = note.traceback and _encodable(note.traceback)
        if not source.live or self._within_allowance(note):
            self._batches[route.lane if route else self._lanes[0]].append(note)

    def _within_allowance(self, note: Note) -> bool:
        now_s = time.monotonic()
        if now_s - self._notes_since_s > NOTE_PERIOD_S:
            self._notes, self._notes_since_s = Counter(), now_s
        said = f"{note.stream} {note.message}"
        if self._notes[note.kind] >= MOST_NOTES or self._notes[said]:
            return False
        self._notes.update((note.kind, said))
        if self._notes[note.kind] == MOST_NOTES:
            note.message += " (no more notices of this kind for up to a minute)"
        return True


def _encodable(text: str) -> str:
    """File names need not be valid Unicode, but the log is UTF-8."""
    return text.encode(errors="replace").decode()
