"""Take events from the inputs into the database and the floor, and publish each new picture."""

import contextlib
import queue
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from streamemo.clips.folder import ClipFolder
from streamemo.console.floor import Floor, FloorRow
from streamemo.console.inputs import Arrival, Input, Warn, blind_spots, start_reading
from streamemo.console.store.database import Database
from streamemo.console.store.index import Indexer
from streamemo.console.store.streams import read_lines
from streamemo.errors import StreamemoError
from streamemo.events import Alert, Event, Notice, NoticeKind, StreamEnd, StreamStart, parse_events
from streamemo.readers.bookmark import Bookmark, Place
from streamemo.text import is_url

STEP_S, CATCHING_UP_STEP_S, PICTURE_S = 0.1, 0.3, 1.0
LONGEST_STOP_S = 5.0
SWEEP_S = 60.0
MOST_WAITING = 64  # batches


@dataclass(frozen=True)
class Picture:
    """All that the live pages show, apart from the cases. Browsers share it."""

    rows: Sequence[FloorRow] = ()
    blind_spots: Sequence[str] = ("The console is starting.",)
    notices: Sequence[Notice] = ()
    n_changes: int = 0  # it grows whenever there may be a new case
    can_store: bool = True
    time_s: float = field(default_factory=time.monotonic)


class Feed:
    """Calls that were open when the `monitor_started` were another run's, which has died."""

    def __init__(
        self,
        db: Database,
        inputs: Sequence[Input],
        publish: Callable[[Picture], None],
        warn: Warn,
        clips: ClipFolder | None,
        monitor_started: datetime | None,
    ) -> None:
        self._db, self._inputs, self._publish, self._warn = db, inputs, publish, warn
        self._clips, self._monitor_started = clips, monitor_started
        self._indexer, self._floor = Indexer(db), Floor(db)
        self._arrivals: queue.Queue[Arrival] = queue.Queue(MOST_WAITING)
        self._notices: deque[Notice] = deque(maxlen=1000)  # they wait while it catches up
        self._places: dict[str, Place] = {}
        self._behind = set(inputs)
        self._n_events = self._n_changes = 0
        self._has_alert = False
        self._swept_s = -SWEEP_S

    def run(self, stop: threading.Event) -> None:
        starts = [lines[0] for _, lines in self._indexer.open_streams()]
        for source in self._inputs:
            source.bookmark = Bookmark(self._indexer.places, starts)
        start_reading(self._inputs, self._arrivals, self._tell)
        while self._behind and not stop.is_set():
            self._take(CATCHING_UP_STEP_S, show=False)
            self._store(stop)
            progress = f"Catching up: {self._n_events:,} events read. Live calls are not shown yet."
            self._publish(Picture(blind_spots=[progress], n_changes=self._n_changes))
        if not self._behind:
            self._restore_floor()
            self._follow(stop)
        if self._monitor_started:
            self._take_the_rest(stop)

    def _follow(self, stop: threading.Event) -> None:
        pictured_s = 0.0
        while not stop.is_set():
            if self._has_alert or time.monotonic() - pictured_s > PICTURE_S:
                self._has_alert, pictured_s = False, time.monotonic()
                self._publish(self._picture())
                self._sweep_clips()
            self._take(STEP_S, show=True)
            self._store(stop)

    def _take_the_rest(self, stop: threading.Event) -> None:
        """Of a monitor that has just stopped."""
        n_before, deadline_s = -1, time.monotonic() + LONGEST_STOP_S
        while self._n_events > n_before and time.monotonic() < deadline_s:
            n_before = self._n_events
            self._take(CATCHING_UP_STEP_S, show=False)
            self._store(stop)

    def _take(self, step_s: float, show: bool) -> None:
        deadline_s = time.monotonic() + step_s
        with contextlib.suppress(queue.Empty):
            while (left_s := deadline_s - time.monotonic()) > 0:
                source, batch, place = self._arrivals.get(timeout=left_s)
                if isinstance(batch, BaseException):
                    self._fail(source, batch)
                    continue
                for line, event in batch:
                    self._add(line, event, source, show)
                if place:
                    self._places[place.source] = place
                if not batch:
                    self._behind.discard(source)

    def _add(self, line: bytes, event: Event, source: Input, show: bool) -> None:
        self._n_events += 1
        if stream := self._indexer.add(line, event):
            self._n_changes += isinstance(event, Alert | StreamEnd)
            self._has_alert |= isinstance(event, Alert)
            if show:
                if not (isinstance(event, StreamStart) or self._floor.knows(stream)):
                    self._floor.add(stream, parse_events(read_lines(self._db, stream)))
                self._floor.add(stream, [event], source.name)
        elif isinstance(event, Notice) and event.stream is None:
            self._notices.append(event)

    def _store(self, stop: threading.Event) -> None:
        """While the database fails, events wait in their log."""
        while True:
            try:
                self._indexer.flush(self._places.values(), is_up_to_date=not self._behind)
                return self._places.clear()
            except sqlite3.OperationalError as error:
                problem = f"New calls and alerts are not shown: the database has failed ({error})."
                self._publish(Picture(blind_spots=[problem], can_store=False))
                if stop.wait(PICTURE_S):
                    raise

    def _restore_floor(self) -> None:
        for stream, lines in self._indexer.open_streams():
            self._floor.add(stream, parse_events(lines))
        if self._monitor_started:
            self._floor.lose_streams(silent_since=self._monitor_started)

    def _picture(self) -> Picture:
        now = datetime.now(UTC)
        while self._notices:
            self._floor.note(self._notices.popleft())
        problems = blind_spots(self._inputs) + self._floor.blind_spots()
        # A console's own monitor may stall but cannot have died, and NATS tells of a lost node.
        logs = [s for s in self._inputs if not (self._monitor_started or is_url(s.name))]
        if dead := {s.name for s in logs if not (s.is_alive or s.is_rotated)}:
            self._floor.lose_streams(now, except_from={s.name for s in self._inputs} - dead)
        self._floor.forget_erased()
        if lost := self._floor.take_lost():
            self._indexer.lose(lost)
            self._n_changes += 1
        return Picture(self._floor.rows(now), problems, self._floor.notices(now), self._n_changes)

    def _fail(self, source: Input, error: BaseException) -> None:
        """An input that has never worked is a mistake on the command line, unless it is old."""
        is_mistake = source in self._behind and not source.is_rotated
        if is_mistake or not isinstance(error, StreamemoError | OSError):
            raise error
        source.error = None if source.is_rotated else str(error)
        self._behind.discard(source)
        self._tell(str(error))

    def _tell(self, message: str) -> None:
        self._warn(message)
        now = datetime.now(UTC)
        self._notices.append(Notice(kind=NoticeKind.READING, message=message, time=now))

    def _sweep_clips(self) -> None:
        """Clips expire even while no monitor is running."""
        if self._clips and time.monotonic() - self._swept_s > SWEEP_S:
            self._swept_s = time.monotonic()
            with contextlib.suppress(OSError):
                self._clips.delete_expired()
