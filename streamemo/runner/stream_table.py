"""A stream's whole life. Every change in it is decided here, and sent to a worker as a command.

| Change     | When                                           | Method                    |
|------------|------------------------------------------------|---------------------------|
| opened     | its source sends `Open`                        | `_open`                   |
| refused    | it may be an agent's, or there is no room      | `_admit`, `_readmit`      |
| ruled anew | the rules file or its tags have changed        | `apply_rules`             |
| dropping   | its worker's queue is full                     | `_drop`, `_stop_dropping` |
| shed       | its worker is late; resumed when it catches up | `shed`                    |
| restarted  | its worker has died                            | `restart`                 |
| resumable  | it is closed, but its caller may come back     | `_close`                  |
| continued  | the caller comes back, as a new stream         | `_find_predecessor`       |
| forgotten  | the caller cannot come back any more           | `_forget`                 |
| ended      | its worker has given its last event            | `record_results`          |
"""

import threading
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from streamemo.audio.formats import Format
from streamemo.events import AGENT, CALLER, EndReason, Event, NoticeKind, StreamEnd
from streamemo.monitor.alert_rule import NamedRule
from streamemo.rules.rule_book import RuleBook
from streamemo.runner.admission import BY_ROLE, NOTICES, START_NOTES, TREATMENTS, Admission
from streamemo.runner.call_index import CallIndex, CallKey, call_key
from streamemo.runner.commands import (
    Batch,
    Command,
    Forget,
    IgnoreEcho,
    MayBeAgent,
    Predecessor,
    ResetBaseline,
    Results,
    SetRule,
    SetTreatment,
    Shed,
    Start,
    Treatment,
)
from streamemo.runner.notice_limit import NoticeLimit
from streamemo.runner.shedding import Shedder
from streamemo.runner.stream_labels import Labeller, Labels
from streamemo.runner.worker_queue import WorkerQueue
from streamemo.sources.channel_streams import LIVE_PATIENCE_S, ROLES_UNKNOWN
from streamemo.sources.frames import (
    NO_STREAM,
    Audio,
    Close,
    Frame,
    Gap,
    Note,
    Open,
    Reformat,
    Retag,
    Unread,
)
from streamemo.sources.options import UNKNOWN, UNNAMED
from streamemo.sources.source import Source, SourceKind
from streamemo.status import Meter
from streamemo.tagging.tagger import Tagger
from streamemo.text import encodable

MOST_RESUMABLE = 2000  # each keeps a baseline in a worker
EXPIRE_EVERY_S = 1.0
NO_SIDE = "the roles leave this stream out, and no other side of its call was analysed"


@dataclass(slots=True, eq=False)
class _WorkerState:
    """What the table knows of one worker."""

    queue: WorkerQueue = field(default_factory=WorkerQueue)
    outgoing: list[Command] = field(default_factory=list)  # gathered during one `send`
    is_full: bool = False  # for that send's audio
    n_open: int = 0
    n_analysed: int = 0
    dropped_s: dict[int, float] = field(default_factory=dict)  # by stream
    urgent: list[Command] = field(default_factory=list)
    # The rest is as of the worker's last batch. Only its dispatcher's thread changes it.
    running: dict[int, Start] = field(default_factory=dict)
    echoes: dict[int, IgnoreEcho] = field(default_factory=dict)
    closes: dict[int, Close] = field(default_factory=dict)  # of those that wait for their words
    meters: dict[int, Meter] = field(default_factory=dict)
    shedder: Shedder = field(default_factory=Shedder)


@dataclass(slots=True, eq=False)
class _Stream:
    """Its times are on its source's clock."""

    number: int
    source: Source
    worker: _WorkerState
    key: CallKey
    labels: Labels
    role: str | None  # unlike its label, this may be UNNAMED or UNKNOWN
    format: Format
    began_s: float
    last_audio_s: float
    admission: Admission = Admission.ANALYSED
    call_has_wanted_side: bool = False  # one that the roles do not leave out
    may_be_agent: bool = False
    rule: NamedRule = field(default_factory=NamedRule)
    closed_by: Close | None = None
    is_live: bool = False  # as its source was when it opened


class StreamTable:
    """`max_streams` bounds the live streams that are analysed. Others wait their turn."""

    def __init__(
        self, n_workers: int, max_streams: int, analyse_agents: bool, tagger: Tagger
    ) -> None:
        self._workers = [_WorkerState() for _ in range(n_workers)]
        self.queues = [worker.queue for worker in self._workers]
        self.n_lost_packets = 0
        self._max_streams, self._analyse_agents = max_streams, analyse_agents
        self._lock = threading.Lock()
        self._opened: dict[int, _Stream] = {}  # until its source closes it
        self._waiting: dict[int, _Stream] = {}  # these two are oldest first
        self._resumable: dict[int, _Stream] = {}
        self._unended: dict[int, _Stream] = {}  # until its last event, which may come first
        self._n_live_analysed = 0
        self._calls, self._notice_limit = CallIndex(), NoticeLimit()
        self._labeller, self._tagger = Labeller(tagger), tagger
        self._rules = RuleBook()
        self._expired_s = 0.0
        self._is_closed = False

    # For the sources' threads.

    def send(self, source: Source, frames: list[Frame]) -> None:
        """Waits for room in the queues, if the source can."""
        is_live = not source.can_wait
        with self._lock:
            if self._is_closed:
                return
            now_s = time.monotonic()
            for worker in self._workers:
                worker.is_full = is_live and worker.queue.is_full
                for number in [] if worker.queue.is_full else list(worker.dropped_s):
                    self._stop_dropping(worker, number)
            for frame in frames:
                stream = self._opened.get(frame.stream)
                if stream and type(frame) is Audio and not stream.worker.is_full:
                    stream.last_audio_s = now_s
                    stream.worker.outgoing.append(frame)
                else:
                    self._handle(source, frame, stream, now_s)
            while self._waiting and self._n_live_analysed < self._max_streams:
                self._readmit(next(iter(self._waiting.values())))
            self._expire(now_s)
            busy = self._flush(is_live)
        for queue in [] if is_live else busy:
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

    # For each worker's dispatcher, which gives that worker's place in `queues`.

    def shed(self, place: int, now_s: float, lag_s: float) -> list[Command]:
        """The commands that stop or resume the analysis of streams, by how late the worker is."""
        worker = self._workers[place]
        candidates = (
            number
            for number, start in worker.running.items()
            if start.treatment is Treatment.ANALYSE and not self._unended[number].source.can_wait
        )
        shed, resumed = worker.shedder.update(now_s, lag_s, candidates)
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

    def send_urgent(self, place: int, command: Command) -> None:
        """From any thread."""
        self._workers[place].urgent.append(command)

    def take_urgent(self, place: int) -> list[Command]:
        urgent = self._workers[place].urgent
        return [urgent.pop(0) for _ in range(len(urgent))]

    def restart(self, place: int) -> list[Command]:
        """The commands with which a new worker goes on from the last batch that was completed."""
        worker = self._workers[place]
        commands: list[Command] = []
        for number, start in worker.running.items():
            message = "analysis restarted; its baseline and summary begin again from here"
            commands += [
                replace(start, predecessor=None, restart_at=worker.meters[number]),
                Shed(number, number in worker.shedder.shed),
                Note(number, NoticeKind.WORKER_CRASHED, message),
            ]
        return [*commands, *worker.echoes.values(), *worker.closes.values()]

    def record_results(self, place: int, batch: Batch, results: Results) -> list[Event]:
        """Record what a worker has done. Returns its events, each with its stream's labels."""
        worker, running = self._workers[place], self._workers[place].running
        for command in [command for command in batch.commands if type(command) is not Audio]:
            if isinstance(command, Start):
                running[command.stream] = command
            elif isinstance(command, SetTreatment) and command.stream in running:
                running[command.stream].treatment = command.treatment
            elif isinstance(command, SetRule) and command.stream in running:
                running[command.stream].rule = command.rule
            elif isinstance(command, MayBeAgent) and command.stream in running:
                running[command.stream].may_be_agent = True
            elif isinstance(command, IgnoreEcho) and command.stream in running:
                worker.echoes[command.stream] = command
            elif isinstance(command, Reformat) and command.stream in running:
                running[command.stream].format = command.format
            elif isinstance(command, Close) and command.stream in running:
                worker.closes[command.stream] = command
        worker.meters, events = results.meters, []
        for number, event in results.events:
            stream = self._unended.get(number)
            events += self._labeller.label(number, event, stream.labels if stream else None)
            if isinstance(event, StreamEnd):
                del running[number], self._unended[number]
                worker.echoes.pop(number, None)
                worker.closes.pop(number, None)
                worker.shedder.forget(number)
        return events

    def n_open(self, place: int) -> int:
        return self._workers[place].n_open

    # For the runner.

    def apply_rules(self, rules: RuleBook) -> None:
        """Call it now and then even if they have not changed, because a call's tags may have."""
        self._rules = rules
        self._refresh_list()
        changes = [s for s in list(self._opened.values()) if self._rule_for(s) != s.rule]
        with self._lock:
            for stream in changes:
                if stream.number in self._opened and not self._is_closed:
                    self._choose_rule(stream)
            self._flush(is_live=False)

    # For the dashboard and the metrics.

    def reset_baseline(self, name: str) -> None:
        with self._lock:
            for stream in self._opened.values():
                if stream.labels.stream == name:
                    stream.worker.urgent.append(ResetBaseline(stream.number))

    def meters(self) -> dict[str, Meter]:
        """By the names of the streams."""
        return {
            stream.labels.stream: meter
            for worker in self._workers
            for number, meter in worker.meters.items()
            if (stream := self._unended.get(number))
        }

    @property
    def n_streams(self) -> int:
        return len(self._unended)

    @property
    def n_shed(self) -> int:
        return sum(len(worker.shedder.shed) for worker in self._workers)

    @property
    def n_waiting(self) -> int:
        return len(self._waiting)

    # The rest runs with the lock held.

    def _handle(self, source: Source, frame: Frame, stream: _Stream | None, now_s: float) -> None:
        if isinstance(frame, Open):
            self._open(source, frame, now_s if frame.clock_s is None else frame.clock_s)
        elif isinstance(frame, Note):
            self._note(source, frame, stream)
        elif isinstance(frame, Close):
            if stream:
                self._close(stream, frame)
            elif frame.stream in self._resumable and not frame.resumable_s:
                self._forget(self._resumable[frame.stream])
        elif stream is None:
            return
        elif isinstance(frame, Retag):
            self._labeller.retag(stream.labels, frame.parameters)
            self._choose_rule(stream)
        elif isinstance(frame, Reformat):
            stream.format = frame.format
            stream.worker.outgoing.append(frame)
        else:
            self.n_lost_packets += frame.n_packets if isinstance(frame, Gap) else 0
            if stream.worker.is_full:
                self._drop(stream, frame, now_s)
            else:
                self._command(stream, frame)

    def _open(self, source: Source, opened: Open, now_s: float) -> None:
        role = opened.role
        shown_role = None if role in (UNNAMED, UNKNOWN) else role
        key = call_key(source, opened, shown_role)
        sides = [self._opened.get(n) or self._resumable[n] for n in self._calls.sides(key)]
        if role is None and any(side.role for side in sides):
            role = UNNAMED
        earlier, predecessor = self._find_predecessor(key, now_s), None
        other = _other_side(role, [side for side in sides if side is not earlier])
        worker = min(self._workers, key=lambda worker: (worker.n_analysed, worker.n_open))
        if other:
            worker = other.worker  # the caller's monitor needs the agent's level, to ignore echo
        elif role == AGENT:  # it is no load itself, but its caller will follow it
            worker = min(self._workers, key=lambda worker: worker.n_open)
        if earlier:
            worker = earlier.worker  # its worker has the caller's baseline
            was_idle = earlier.closed_by is not None and earlier.closed_by.reason == EndReason.IDLE
            predecessor = Predecessor(
                earlier.number, max(now_s - earlier.last_audio_s, 0), was_idle
            )
            if self._resumable.pop(earlier.number, None):
                self._calls.remove(earlier.key, earlier.number)
        labels = self._labeller.open(source, opened, shown_role)
        stream = _Stream(
            opened.stream, source, worker, key, labels, role, opened.format, now_s, now_s
        )
        stream.may_be_agent = role in BY_ROLE or bool(earlier and earlier.may_be_agent)
        stream.is_live = not source.can_wait
        self._opened[stream.number] = self._unended[stream.number] = stream
        self._calls.add(key, stream.number)
        worker.n_open += 1
        self._admit(stream)
        if other:
            labels.share_tags(other.labels)
            self._choose_rule(other)
        self._refresh_list()
        stream.rule = self._rule_for(stream)
        start = Start(
            stream.number,
            labels.stream,
            encodable(opened.source),
            opened.format,
            treatment=TREATMENTS[stream.admission],
            note=START_NOTES.get(stream.admission),
            role=role,
            patience_s=opened.patience_s,
            predecessor=predecessor,
            may_be_agent=stream.may_be_agent,
            can_wait=source.kind is SourceKind.FILE and not source.is_paced,
            rule=stream.rule,
        )
        self._command(stream, start)
        if other:
            caller, agent = (stream, other) if role == CALLER else (other, stream)
            lead_s = caller.began_s - agent.began_s
            self._command(caller, IgnoreEcho(caller.number, agent.number, lead_s))
        if start.treatment is Treatment.COUNT_UNANALYSED:
            self._command(stream, Note(stream.number, *NOTICES[stream.admission]))
        self._compare_sides(stream, sides, is_new=not (earlier and earlier.closed_by))

    def _refresh_list(self) -> None:
        if self._rules.goes_by_tags:
            self._tagger.read_list()

    def _rule_for(self, stream: _Stream) -> NamedRule:
        tags = self._tagger.tags_of(stream.labels.details) if self._rules.goes_by_tags else {}
        return self._rules.choose(tags)

    def _choose_rule(self, stream: _Stream) -> None:
        if (rule := self._rule_for(stream)) != stream.rule:
            stream.rule = rule
            self._command(stream, SetRule(stream.number, rule))

    def _find_predecessor(self, key: CallKey, now_s: float) -> _Stream | None:
        """One that is still open counts if it has fallen silent, as a broken connection does."""
        if (number := self._calls.latest(key)) is None:
            return None
        if closed := self._resumable.get(number):
            return None if _has_expired(closed, now_s) else closed
        stream = self._opened[number]
        is_silent = stream.source.is_live and now_s - stream.last_audio_s > LIVE_PATIENCE_S
        return stream if is_silent else None

    def _compare_sides(self, stream: _Stream, others: list[_Stream], is_new: bool) -> None:
        """The sides of one call may arrive on different connections, in any order."""
        if any(side.role not in (AGENT, UNNAMED) for side in (stream, *others)):
            for side in (stream, *others):
                side.call_has_wanted_side = True
        others = [other for other in others if not other.closed_by]
        for side in (stream, *others) if others else ():
            if side.role is None:
                side.may_be_agent = True
                self._command(side, MayBeAgent(side.number))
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
        elif stream.is_live and self._n_live_analysed >= self._max_streams:
            stream.admission, self._waiting[stream.number] = Admission.WAITING, stream
        else:
            stream.admission = Admission.ANALYSED
            stream.worker.n_analysed += 1
            self._n_live_analysed += stream.is_live

    def _release(self, stream: _Stream) -> None:
        """Give up the place that `_admit` gave it."""
        self._waiting.pop(stream.number, None)
        if stream.admission is Admission.ANALYSED:
            stream.worker.n_analysed -= 1
            self._n_live_analysed -= stream.is_live

    def _readmit(self, stream: _Stream) -> None:
        before = stream.admission
        self._release(stream)
        self._admit(stream)
        if stream.admission is not before and stream.number in self._unended:
            self._command(stream, SetTreatment(stream.number, TREATMENTS[stream.admission]))
            self._command(stream, Note(stream.number, *NOTICES[stream.admission]))

    def _drop(self, stream: _Stream, frame: Audio | Gap | Unread, now_s: float) -> None:
        if isinstance(frame, Audio):
            stream.last_audio_s, duration_s = now_s, stream.format.duration_s(frame.data)
        else:
            duration_s = frame.duration_s
        if stream.number in self._unended:
            dropped_s = stream.worker.dropped_s
            dropped_s[stream.number] = dropped_s.get(stream.number, 0.0) + duration_s

    def _stop_dropping(self, worker: _WorkerState, number: int) -> None:
        if duration_s := worker.dropped_s.pop(number, 0.0):
            message = f"{duration_s:.1f} s of audio was dropped: analysis or the log had stalled"
            worker.outgoing += [
                Note(number, NoticeKind.AUDIO_DROPPED, message),
                Unread(number, duration_s),
                Note(number, NoticeKind.RESUMED, "audio is arriving again"),
            ]

    def _close(self, stream: _Stream, closing: Close) -> None:
        if stream.admission is Admission.UNNAMED and not stream.call_has_wanted_side:
            self._note(stream.source, Note(stream.number, NoticeKind.UNKNOWN_ROLE, NO_SIDE), stream)
        if closing.is_last:
            self._labeller.mark_last(stream.labels)
        del self._opened[stream.number]
        stream.worker.n_open -= 1
        self._release(stream)
        if closing.clock_s is not None:
            stream.last_audio_s = closing.clock_s
        if closing.resumable_s and self._calls.latest(stream.key) == stream.number:
            self._resumable[stream.number] = stream
        else:
            closing = replace(closing, resumable_s=0.0)
            self._calls.remove(stream.key, stream.number)
        stream.closed_by = closing
        self._command(stream, closing)

    def _expire(self, now_s: float) -> None:
        if now_s - self._expired_s > EXPIRE_EVERY_S:
            self._expired_s, n_over = now_s, len(self._resumable) - MOST_RESUMABLE
            for place, stream in enumerate(list(self._resumable.values())):
                if place < n_over or (stream.source.is_live and _has_expired(stream, now_s)):
                    self._forget(stream)

    def _forget(self, stream: _Stream) -> None:
        del self._resumable[stream.number]
        self._calls.remove(stream.key, stream.number)
        self._command(stream, Forget(stream.number))

    def _note(self, source: Source, note: Note, stream: _Stream | None) -> None:
        traceback = note.traceback and encodable(note.traceback)
        note = replace(note, message=encodable(note.message), traceback=traceback)
        allowed = note if source.can_wait else self._notice_limit.allow(note, time.monotonic())
        if allowed and stream:
            self._command(stream, allowed)
        elif allowed:
            number = self._labeller.number_note(source)
            self._workers[0].outgoing.append(replace(allowed, stream=number))

    def _command(self, stream: _Stream, command: Command) -> None:
        self._stop_dropping(stream.worker, stream.number)  # so that the timeline stays in order
        stream.worker.outgoing.append(command)

    def _flush(self, is_live: bool) -> list[WorkerQueue]:
        """Returns the queues that were given anything."""
        busy = [worker for worker in self._workers if worker.outgoing]
        for worker in busy:
            worker.queue.put(worker.outgoing, is_live=is_live)
            worker.outgoing = []
        return [worker.queue for worker in busy]


def _other_side(role: str | None, sides: list[_Stream]) -> _Stream | None:
    """The caller for an agent, or the agent for a caller, if the call has nobody else."""
    others = [side for side in sides if not side.closed_by]
    return others[0] if len(others) == 1 and {role, others[0].role} == {CALLER, AGENT} else None


def _has_expired(stream: _Stream, now_s: float) -> bool:
    closing = stream.closed_by
    return closing is not None and now_s - stream.last_audio_s > closing.resumable_s
