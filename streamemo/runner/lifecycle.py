"""A stream's whole life. Every change in it is decided here, and sent to a worker as a command.

| Change     | When                                           | Method                    |
|------------|------------------------------------------------|---------------------------|
| opened     | its source sends `Open`                        | `_open`                   |
| refused    | it may be an agent's, or there is no room      | `_admit`, `_readmit`      |
| dropping   | its worker's queue is full                     | `_drop`, `_stop_dropping` |
| shed       | its worker is late; resumed when it catches up | `shed`                    |
| restarted  | its worker has died                            | `restart`                 |
| held       | it is closed, but its caller may come back     | `_close`                  |
| continued  | the caller comes back, as a new stream         | `_find_predecessor`       |
| forgotten  | the caller cannot come back any more           | `_forget`                 |
| ended      | its worker has given its last event            | `complete`                |
"""

import threading
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from streamemo.audio.formats import Format
from streamemo.events import EndReason, Event, NoticeKind, StreamEnd
from streamemo.runner.admission import BY_ROLE, NOTICES, START_NOTES, TREATMENTS, Admission
from streamemo.runner.call_index import CallIndex, CallKey, call_key
from streamemo.runner.commands import (
    Batch,
    Command,
    Forget,
    Predecessor,
    ResetBaseline,
    Results,
    Shed,
    Start,
    Treat,
    Treatment,
)
from streamemo.runner.notice_limit import NoticeLimit
from streamemo.runner.shedding import Shedder
from streamemo.runner.stream_names import StreamNames
from streamemo.runner.worker_queue import WorkerQueue
from streamemo.sources.frames import (
    NO_STREAM,
    Audio,
    Close,
    Frame,
    Gap,
    Note,
    Open,
    Reformat,
    Unread,
)
from streamemo.sources.options import AGENT, CALLER, UNKNOWN, UNNAMED
from streamemo.sources.source import Source
from streamemo.sources.tracks import LIVE_PATIENCE_S, ROLES_UNKNOWN
from streamemo.status import Meter
from streamemo.text import encodable

MOST_HELD = 2000  # each keeps a baseline in a worker
EXPIRE_EVERY_S = 1.0
NO_SIDE = "the roles leave this stream out, and no other side of its call was analysed"


@dataclass(slots=True, eq=False)
class _Share:
    """One worker's share of the streams."""

    queue: WorkerQueue = field(default_factory=WorkerQueue)
    outgoing: list[Command] = field(default_factory=list)  # gathered during one `send`
    is_full: bool = False  # for that send's audio
    n_open: int = 0
    n_analysed: int = 0
    dropped_s: dict[int, float] = field(default_factory=dict)  # by stream
    # The rest is as of the worker's last batch. Only its dispatcher's thread changes it.
    running: dict[int, Start] = field(default_factory=dict)
    meters: dict[int, Meter] = field(default_factory=dict)
    shedder: Shedder = field(default_factory=Shedder)


@dataclass(slots=True, eq=False)
class _Stream:
    """Its times are on its source's clock."""

    number: int
    source: Source
    share: _Share
    key: CallKey
    labels: dict[str, str | None]  # the fields that name it in each of its events
    role: str | None  # unlike its label, this may be UNNAMED or UNKNOWN
    format: Format
    last_audio_s: float
    admission: Admission = Admission.ANALYSED
    call_has_wanted_side: bool = False  # one that the roles do not leave out
    closed_by: Close | None = None


class StreamTable:
    """`max_streams` bounds the live streams that are analysed. Others wait their turn."""

    def __init__(self, n_workers: int, max_streams: int, analyse_agents: bool) -> None:
        self._shares = [_Share() for _ in range(n_workers)]
        self.queues = [share.queue for share in self._shares]
        self.n_lost_packets = 0
        self._max_streams, self._analyse_agents = max_streams, analyse_agents
        self._lock = threading.Lock()
        self._opened: dict[int, _Stream] = {}  # until its source closes it
        self._waiting: dict[int, _Stream] = {}  # these two are oldest first
        self._held: dict[int, _Stream] = {}
        self._unended: dict[int, _Stream] = {}  # until its last event
        self._n_live_analysed = 0
        self._calls, self._names, self._notice_limit = CallIndex(), StreamNames(), NoticeLimit()
        self._expired_s = 0.0
        self._is_closed = False

    # For the sources' threads.

    def send(self, source: Source, frames: list[Frame]) -> None:
        """Waits for room in the queues, unless the source is live."""
        with self._lock:
            if self._is_closed:
                return
            now_s = time.monotonic()
            for share in self._shares:
                share.is_full = source.is_live and share.queue.is_full
                for number in [] if share.is_full else list(share.dropped_s):
                    self._stop_dropping(share, number)
            for frame in frames:
                stream = self._opened.get(frame.stream)
                if stream and type(frame) is Audio and not stream.share.is_full:
                    stream.last_audio_s = now_s
                    stream.share.outgoing.append(frame)
                else:
                    self._handle(source, frame, stream, now_s)
            while self._waiting and self._n_live_analysed < self._max_streams:
                self._readmit(next(iter(self._waiting.values())))
            self._expire(now_s)
            busy = self._flush(source.is_live)
        for queue in [] if source.is_live else busy:
            queue.wait_for_room()

    def close_streams(self, source: Source, reason: EndReason) -> None:
        with self._lock:
            left = [number for number, stream in self._opened.items() if stream.source is source]
        self.send(source, [Close(number, reason) for number in left])

    def close(self) -> None:
        """End every stream, and ignore any source that is still blocked in a read."""
        with self._lock:
            self._is_closed = True
            for stream in self._opened.values():
                self._command(stream, Close(stream.number, EndReason.SHUTDOWN))
            self._flush(is_live=False)

    # For each worker's dispatcher.

    def shed(self, worker: int, now_s: float, lag_s: float) -> list[Command]:
        """The commands that stop or resume the analysis of streams, by how late the worker is."""
        share = self._shares[worker]
        candidates = (
            number
            for number, start in share.running.items()
            if start.treatment is Treatment.ANALYSE and self._unended[number].source.is_live
        )
        shed, resumed = share.shedder.update(now_s, lag_s, candidates)
        commands: list[Command] = []
        if shed:
            message = f"{lag_s:.1f} s behind, so the newest calls are not analysed for now"
            commands.append(Note(NO_STREAM, NoticeKind.OVERLOAD, message))
        for number in shed:
            message = "not analysed while the monitor is overloaded"
            commands += [Shed(number, True), Note(number, NoticeKind.AUDIO_DROPPED, message)]
        for number in resumed:
            commands += [Shed(number, False), Note(number, NoticeKind.RESUMED, "analysed again")]
        return commands

    def restart(self, worker: int) -> list[Command]:
        """The commands with which a new worker goes on from the last batch that was completed."""
        share = self._shares[worker]
        commands: list[Command] = []
        for number, start in share.running.items():
            message = "analysis restarted; its baseline and summary begin again from here"
            commands += [
                replace(start, predecessor=None, restart_at=share.meters[number]),
                Shed(number, number in share.shedder.shed),
                Note(number, NoticeKind.WORKER_CRASHED, message),
            ]
        return commands

    def complete(self, worker: int, batch: Batch, results: Results) -> list[Event]:
        """Record what a worker has done. Returns its events, each with its stream's labels."""
        share, running = self._shares[worker], self._shares[worker].running
        for command in [command for command in batch.commands if type(command) is not Audio]:
            if isinstance(command, Start):
                running[command.stream] = command
            elif isinstance(command, Treat) and command.stream in running:
                running[command.stream].treatment = command.treatment
            elif isinstance(command, Reformat) and command.stream in running:
                running[command.stream].format = command.format
        share.meters, events = results.meters, []
        for number, event in results.events:
            stream = self._unended.get(number)
            events.append(replace(event, **stream.labels) if stream else event)
            if isinstance(event, StreamEnd):
                del running[number], self._unended[number]
                share.shedder.forget(number)
        return events

    def n_open(self, worker: int) -> int:
        return self._shares[worker].n_open

    # For the dashboard and the metrics.

    def reset_baseline(self, name: str) -> None:
        with self._lock:
            for stream in self._opened.values():
                if stream.labels["stream"] == name and not self._is_closed:
                    stream.share.queue.put([ResetBaseline(stream.number)], is_live=False)

    def meters(self) -> dict[str, Meter]:
        """By the names of the streams."""
        return {
            str(stream.labels["stream"]): meter
            for share in self._shares
            for number, meter in share.meters.items()
            if (stream := self._unended.get(number))
        }

    def counts(self) -> tuple[int, int, int]:
        """How many streams there are, how many are shed, and how many wait for room."""
        n_shed = sum(len(share.shedder.shed) for share in self._shares)
        return len(self._unended), n_shed, len(self._waiting)

    # The rest runs with the lock held.

    def _handle(self, source: Source, frame: Frame, stream: _Stream | None, now_s: float) -> None:
        if isinstance(frame, Open):
            self._open(source, frame, now_s if frame.clock_s is None else frame.clock_s)
        elif isinstance(frame, Note):
            self._note(source, frame, stream)
        elif isinstance(frame, Close):
            if stream:
                self._close(stream, frame)
            elif frame.stream in self._held and not frame.resumable_s:
                self._forget(self._held[frame.stream])
        elif stream is None:
            return
        elif isinstance(frame, Reformat):
            stream.format = frame.format
            self._command(stream, frame)
        else:
            self.n_lost_packets += frame.n_packets if isinstance(frame, Gap) else 0
            if stream.share.is_full:
                self._drop(stream, frame, now_s)
            else:
                self._command(stream, frame)

    def _open(self, source: Source, opened: Open, now_s: float) -> None:
        role = opened.role
        shown_role = None if role in (UNNAMED, UNKNOWN) else role
        key = call_key(source, opened, shown_role)
        sides = [self._opened.get(n) or self._held[n] for n in self._calls.sides(key)]
        if role is None and any(side.role for side in sides):
            role = UNNAMED
        earlier, predecessor = self._find_predecessor(key, now_s), None
        share = min(self._shares, key=lambda share: (share.n_analysed, share.n_open))
        if earlier:
            share = earlier.share  # its worker has the caller's baseline
            was_idle = earlier.closed_by is not None and earlier.closed_by.reason == EndReason.IDLE
            predecessor = Predecessor(
                earlier.number, max(now_s - earlier.last_audio_s, 0), was_idle
            )
            if self._held.pop(earlier.number, None):
                self._calls.remove(earlier.key, earlier.number)
        name, call = self._names.assign(source, opened)
        labels = {"stream": name, "call": call, "role": shown_role}
        stream = _Stream(opened.stream, source, share, key, labels, role, opened.format, now_s)
        self._opened[stream.number] = self._unended[stream.number] = stream
        self._calls.add(key, stream.number)
        share.n_open += 1
        self._admit(stream)
        start = Start(
            stream.number,
            name,
            encodable(opened.source),
            opened.format,
            treatment=TREATMENTS[stream.admission],
            note=START_NOTES.get(stream.admission),
            is_caller=role == CALLER,
            patience_s=opened.patience_s,
            predecessor=predecessor,
        )
        self._command(stream, start)
        if start.treatment is Treatment.SKIP:
            self._command(stream, Note(stream.number, *NOTICES[stream.admission]))
        self._compare_sides(stream, sides, is_new=not (earlier and earlier.closed_by))

    def _find_predecessor(self, key: CallKey, now_s: float) -> _Stream | None:
        """One that is still open counts if it has fallen silent, as a broken connection does."""
        if (number := self._calls.latest(key)) is None:
            return None
        if held := self._held.get(number):
            return None if _has_expired(held, now_s) else held
        stream = self._opened[number]
        is_silent = stream.source.is_live and now_s - stream.last_audio_s > LIVE_PATIENCE_S
        return stream if is_silent else None

    def _compare_sides(self, stream: _Stream, others: list[_Stream], is_new: bool) -> None:
        """The sides of one call may arrive on different connections, in any order."""
        if any(side.role not in (AGENT, UNNAMED) for side in (stream, *others)):
            for side in (stream, *others):
                side.call_has_wanted_side = True
        others = [other for other in others if not other.closed_by]
        if stream.role is not None:
            for other in [other for other in others if other.role is None]:
                other.role = UNNAMED
                self._readmit(other)
        if is_new and len(others) == 1 and {stream.role, others[0].role} <= {None, UNKNOWN}:
            fix = "" if stream.role else ", so both are analysed: name them with --roles"
            note = Note(stream.number, NoticeKind.ROLES_UNKNOWN, ROLES_UNKNOWN + fix)
            self._note(stream.source, note, stream)

    def _admit(self, stream: _Stream) -> None:
        if stream.role in BY_ROLE and not self._analyse_agents:
            stream.admission = BY_ROLE[stream.role]
        elif stream.source.is_live and self._n_live_analysed >= self._max_streams:
            stream.admission, self._waiting[stream.number] = Admission.WAITING, stream
        else:
            stream.admission = Admission.ANALYSED
            stream.share.n_analysed += 1
            self._n_live_analysed += stream.source.is_live

    def _release(self, stream: _Stream) -> None:
        """Give up the place that `_admit` gave it."""
        self._waiting.pop(stream.number, None)
        if stream.admission is Admission.ANALYSED:
            stream.share.n_analysed -= 1
            self._n_live_analysed -= stream.source.is_live

    def _readmit(self, stream: _Stream) -> None:
        before = stream.admission
        self._release(stream)
        self._admit(stream)
        if stream.admission is not before:
            self._command(stream, Treat(stream.number, TREATMENTS[stream.admission]))
            self._command(stream, Note(stream.number, *NOTICES[stream.admission]))

    def _drop(self, stream: _Stream, frame: Audio | Gap | Unread, now_s: float) -> None:
        if isinstance(frame, Audio):
            stream.last_audio_s, duration_s = now_s, stream.format.duration_s(frame.data)
        else:
            duration_s = frame.duration_s
        dropped_s = stream.share.dropped_s
        dropped_s[stream.number] = dropped_s.get(stream.number, 0.0) + duration_s

    def _stop_dropping(self, share: _Share, number: int) -> None:
        if duration_s := share.dropped_s.pop(number, 0.0):
            message = f"{duration_s:.1f} s of audio was dropped: analysis or the log had stalled"
            share.outgoing += [
                Note(number, NoticeKind.AUDIO_DROPPED, message),
                Unread(number, duration_s),
                Note(number, NoticeKind.RESUMED, "audio is arriving again"),
            ]

    def _close(self, stream: _Stream, closing: Close) -> None:
        if stream.admission is Admission.UNNAMED and not stream.call_has_wanted_side:
            self._note(stream.source, Note(stream.number, NoticeKind.UNKNOWN_ROLE, NO_SIDE), stream)
        del self._opened[stream.number]
        stream.share.n_open -= 1
        self._release(stream)
        if closing.clock_s is not None:
            stream.last_audio_s = closing.clock_s
        if closing.resumable_s and self._calls.latest(stream.key) == stream.number:
            self._held[stream.number] = stream
        else:
            closing = replace(closing, resumable_s=0.0)
            self._calls.remove(stream.key, stream.number)
        stream.closed_by = closing
        self._command(stream, closing)

    def _expire(self, now_s: float) -> None:
        if now_s - self._expired_s > EXPIRE_EVERY_S:
            self._expired_s, n_over = now_s, len(self._held) - MOST_HELD
            for place, stream in enumerate(list(self._held.values())):
                if place < n_over or (stream.source.is_live and _has_expired(stream, now_s)):
                    self._forget(stream)

    def _forget(self, stream: _Stream) -> None:
        del self._held[stream.number]
        self._calls.remove(stream.key, stream.number)
        self._command(stream, Forget(stream.number))

    def _note(self, source: Source, note: Note, stream: _Stream | None) -> None:
        traceback = note.traceback and encodable(note.traceback)
        note = replace(note, message=encodable(note.message), traceback=traceback)
        allowed = self._notice_limit.allow(note, time.monotonic()) if source.is_live else note
        if allowed and stream:
            self._command(stream, allowed)
        elif allowed:
            self._shares[0].outgoing.append(allowed)

    def _command(self, stream: _Stream, command: Command) -> None:
        self._stop_dropping(stream.share, stream.number)  # so that the timeline stays in order
        stream.share.outgoing.append(command)

    def _flush(self, is_live: bool) -> list[WorkerQueue]:
        """Returns the queues that were given anything."""
        busy = [share for share in self._shares if share.outgoing]
        for share in busy:
            share.queue.put(share.outgoing, is_live=is_live)
            share.outgoing = []
        return [share.queue for share in busy]


def _has_expired(stream: _Stream, now_s: float) -> bool:
    return now_s - stream.last_audio_s > (stream.closed_by.resumable_s if stream.closed_by else 0)
