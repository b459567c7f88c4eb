"""The one fold of events into streams and calls. Every view reads it."""

from collections import Counter, deque
from collections.abc import Callable, Container
from datetime import datetime
from itertools import islice

from streamemo.calls.call_record import CallRecord, group_calls
from streamemo.calls.recent_tone import RecentTone
from streamemo.calls.stream_record import StreamRecord
from streamemo.events import (
    AGENT,
    ANGER,
    Alert,
    Event,
    File,
    Notice,
    NoticeKind,
    StreamStart,
    Utterance,
    began_of,
    run_of,
)

STALE_S = 1800.0  # with no event for this long, a stream's monitor is taken to have died
MOST_ENDED = 200  # in a bounded table
MOST_ENDS_APART = 8  # of the two sides of a call, for them to be compared
# With no stream, these say that a source gave nothing to analyse.
FAILURES = (NoticeKind.SOURCE_ERROR, NoticeKind.TRUNCATED, NoticeKind.NO_AUDIO)

Key = tuple[str | None, str, str | None]  # the node and run, if events name them, and the stream


class CallTable:
    """A stream is kept if its first event is `wanted`, or if it goes on from one that was kept.

    A `bounded` table keeps only the latest ended streams and utterances, so it can run for ever.
    Unless it `keeps_agents`, it drops an agent's stream that tells no more than its caller's.
    """

    def __init__(
        self,
        wanted: Callable[[Event], bool] = lambda _: True,
        *,
        bounded: bool = False,
        keeps_agents: bool = True,
    ) -> None:
        self.live: dict[Key, StreamRecord] = {}
        self.ended: deque[StreamRecord] = deque()  # newest first, with those that were lost
        self.streams: dict[StreamRecord, Key] = {}  # in the order in which they were first seen
        self.lost_runs: dict[str, str] = {}  # their nodes' names
        self.notices: Counter[NoticeKind] = Counter()  # about no stream and no failure
        self.failures: dict[str, Notice] = {}  # the latest for each file that has not worked since
        self.n_alerts = self.n_forgotten_calls = 0
        self._wanted, self._bounded, self._keeps_agents = wanted, bounded, keeps_agents
        self._n_logs_before = 0
        self._latest: dict[Key, StreamRecord | None] = {}  # None for one that is not wanted
        self._analyses: dict[tuple[str, int | None], list[StreamRecord]] = {}  # by file and stream
        self._n_streams: Counter[str] = Counter()  # by call, in a bounded table
        self._runs: set[str] = set()

    def add(self, event: Event) -> StreamRecord | None:
        """Returns its stream's record."""
        run = run_of(event)
        key = event.node, run, event.stream
        record = self.live.get(key)
        if record is not None and isinstance(event, Utterance):  # most events
            record.add_utterance(event)
            return record
        if event.node:
            self._track_node(run, event)
        # A bare `Monitor` names no stream, but a notice with none is about the whole process.
        if event.stream is None and isinstance(event, Notice):
            self._note(event)
        elif record is None or isinstance(event, StreamStart):
            record = self._begin(key, event)
        if record:
            self.n_alerts += isinstance(event, Alert)
            record.add(event)
            if record.end and key in self.live:
                self._end(key)
        return record

    def end_log(self) -> None:
        """What follows is from another log, which may repeat some of this one's streams."""
        self._n_logs_before += 1

    def expire(self, now: datetime, alive: Container[str] = (), stale_s: float = STALE_S) -> None:
        """End the streams whose monitor seems to have died, unless they are named as `alive`."""
        for key, record in list(self.live.items()):
            if record.silent_s(now) > stale_s and key[2] not in alive:
                self._end(key)

    def calls(self) -> list[CallRecord]:
        """Of a recording that was analysed more than once, only the latest analysis counts."""
        return group_calls(stream for stream in self.streams if not stream.is_replaced)

    def tag_keys(self) -> set[str]:
        return {key for stream in self.streams for key in stream.tags}

    def _note(self, notice: Notice) -> None:
        if self._bounded or not self._wanted(notice):
            return
        if notice.kind in FAILURES:
            self.failures[notice.file.url if notice.file else notice.message] = notice
        else:
            self.notices[notice.kind] += 1

    def _begin(self, key: Key, event: Event) -> StreamRecord | None:
        known = self._latest.get(key)
        if known and known.n_logs_before < self._n_logs_before and _repeats(event, known):
            if known.end:
                return None
            known.is_replaced = True
        if key in self.live:  # its name has been used again, so its end will never come
            self._end(key)
        if not isinstance(event, StreamStart) and key in self._latest:
            if known and known.is_lost:  # it was alive after all
                self.ended.remove(known)
                self.live[key], known.is_lost = known, False
            return known
        earlier, is_wanted = None, self._wanted(event)
        if isinstance(event, StreamStart) and event.continues:
            earlier = self._latest.get(earlier_key := (*key[:2], event.continues))
            is_wanted = earlier is not None if earlier_key in self._latest else is_wanted
        file = event.file if isinstance(event, StreamStart) else None
        analyses = self._replace_analyses(file, began_of(event)) if file else []
        if not is_wanted:
            self._latest[key] = None
            return None
        record = StreamRecord(event, event, earlier, n_logs_before=self._n_logs_before)
        self.live[key] = self._latest[key] = record
        self.streams[record] = key
        analyses.append(record)
        if self._bounded:
            record.recent = RecentTone(record.alert_emotions or (ANGER,))
            self._n_streams[record.name] += event.role != AGENT
        return record

    def _replace_analyses(self, file: File, began: datetime | None) -> list[StreamRecord]:
        """Returns those that still stand, which are of other recordings that had its name."""
        self.failures.pop(file.url, None)
        analyses = self._analyses.setdefault((file.url, file.stream), [])
        for record in analyses:
            record.is_replaced = record.file == file or began_of(record.first) == began
            self.n_alerts -= len(record.alerts) * record.is_replaced
        analyses[:] = [record for record in analyses if not record.is_replaced]
        return analyses

    def _end(self, key: Key) -> None:
        record = self.live.pop(key)
        record.is_lost = record.end is None
        if not self._keeps_agents and self._drop_agent(record):
            return
        self.ended.appendleft(record)
        if self._bounded and len(self.ended) > MOST_ENDED:
            self._forget(oldest := self.ended.pop())
            if oldest.first.role != AGENT:
                self._n_streams[oldest.name] -= 1
                self.n_forgotten_calls += not self._n_streams[oldest.name]
            if not self._n_streams[oldest.name]:
                del self._n_streams[oldest.name]

    def _drop_agent(self, record: StreamRecord) -> bool:
        """Of this stream and one that ended just before. Returns whether it was this one."""
        call = record.first.call
        for other in islice(self.ended, MOST_ENDS_APART if call else 0):
            if other.first.call == call:
                if _adds_nothing(record, other):
                    self._forget(record)
                    return True
                if _adds_nothing(other, record):
                    self.ended.remove(other)
                    self._forget(other)
                break
        return False

    def _forget(self, record: StreamRecord) -> None:
        record.earlier = None  # or a call of many streams would keep them all
        if self._latest.get(key := self.streams.pop(record)) is record:
            del self._latest[key]
        if record.file:
            self._analyses.pop((record.file.url, record.file.stream), None)

    def _track_node(self, run: str, event: Event) -> None:
        """Any news of a lost run shows that its node is back, and so does a new run of it."""
        if isinstance(event, Notice) and event.kind == NoticeKind.NODE_LOST:
            self.lost_runs[run] = event.node or ""
            for key in [key for key in self.live if key[1] == run]:
                self._end(key)
        elif run in self._runs:
            self.lost_runs.pop(run, None)
        elif self.lost_runs:
            self.lost_runs = {r: node for r, node in self.lost_runs.items() if node != event.node}
        self._runs.add(run)


def _repeats(event: Event, known: StreamRecord) -> bool:
    if isinstance(event, StreamStart):
        return event.time is not None and event.time == known.first.time
    return bool(known.end and known.end.time and event.time and event.time <= known.end.time)


def _adds_nothing(agent: StreamRecord, caller: StreamRecord) -> bool:
    return (
        agent.is_left_out
        and caller.is_analysed
        and not (agent.was_cut or agent.notices or agent.earlier)
        and agent.position_s < caller.position_s + 0.1
        and agent.tags.items() <= caller.tags.items()
        and agent.recording == caller.recording
    )
