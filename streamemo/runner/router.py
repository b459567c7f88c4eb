"""Admit streams, name them, and send each one's frames down one lane."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamemo.runner.lane import Lane
from streamemo.sources.frames import NO_STREAM, Audio, Close, Frame, Gap, Note, Open, Source

MOST_NOTES, NOTE_PERIOD_S = 20, 60.0  # of one kind, so that a flood of packets cannot fill the log


@dataclass(frozen=True, slots=True)
class Route:
    lane: Lane
    source: Source


class Router:
    def __init__(self, lanes: Sequence[Lane], max_streams: int) -> None:
        self.opened: dict[int, Open] = {}  # until the stream's last event has been published
        self._lanes, self._max_streams = lanes, max_streams
        self._lock = threading.Lock()
        self._routes: dict[int, Route] = {}
        self._n_live = 0
        self.n_lost_packets = 0
        self._names: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._notes_since_s = 0.0
        self._closed = False

    def send(self, source: Source, frames: list[Frame]) -> None:
        """Waits for room, unless the source is live."""
        batches: dict[Lane, list[Frame]] = {lane: [] for lane in self._lanes}
        with self._lock:
            if self._closed:
                return
            for frame in frames:
                route = self._routes.get(frame.stream)
                if route is None or type(frame) is not Audio:
                    self._control(source, frame, route, batches)
                else:
                    batches[route.lane].append(frame)
            busy = [lane for lane, batch in batches.items() if batch]
            for lane in busy:
                lane.put(batches[lane], live=source.live)
        if not source.live:
            for lane in busy:
                lane.wait_for_room()

    def close_streams(self, source: Source, reason: str) -> None:
        with self._lock:
            left = [number for number, route in self._routes.items() if route.source is source]
        self.send(source, [Close(number, reason) for number in left])

    def close(self) -> None:
        """End every stream, and ignore any source that is still blocked in a read."""
        with self._lock:
            self._closed = True
            for number, route in self._routes.items():
                route.lane.put([Close(number, "shutdown")], live=False)

    def reset_baseline(self, name: str) -> None:
        with self._lock:
            for number, route in self._routes.items():
                if (opened := self.opened.get(number)) and opened.name == name:
                    route.lane.reset_baseline(number)

    def _control(
        self, source: Source, frame: Frame, route: Route | None, batches: dict[Lane, list[Frame]]
    ) -> None:
        if isinstance(frame, Open) and source.live and self._n_live >= self._max_streams:
            message = f"at --max-streams {self._max_streams}, so {frame.name} is not analysed"
            frame = Note(NO_STREAM, "stream_limit", message)
        if isinstance(frame, Open):
            route = self._open(source, frame)
        elif isinstance(frame, Close) and route:
            del self._routes[frame.stream]
            route.lane.n_streams -= 1
            self._n_live -= source.live
        elif isinstance(frame, Gap):
            self.n_lost_packets += frame.n_packets
        elif isinstance(frame, Note):
            frame.message = _encodable(frame.message)
            if not source.live or self._within_allowance(frame):
                batches[route.lane if route else self._lanes[0]].append(frame)
            return
        if route:
            batches[route.lane].append(frame)

    def _open(self, source: Source, opened: Open) -> Route:
        opened.live, opened.source = source.live, _encodable(opened.source)
        opened.name, opened.call = _encodable(opened.name), opened.call and _encodable(opened.call)
        if "://" in source.name:  # a server may run for months, so its names are not remembered
            opened.name += f"#{opened.stream}"
        else:
            self._names[opened.name] += 1
            if (n_uses := self._names[opened.name]) > 1:
                if opened.call == opened.source:  # the channels of one recording
                    opened.call += f"#{n_uses}"
                opened.name += f"#{n_uses}"
        route = Route(min(self._lanes, key=lambda lane: lane.n_streams), source)
        route.lane.n_streams += 1
        self._n_live += source.live
        self._routes[opened.stream], self.opened[opened.stream] = route, opened
        return route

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
