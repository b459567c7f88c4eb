"""The one fold of events into streams and calls. Every view reads it."""

from collections import Counter, deque
from collections.abc import Callable, Container
from datetime import datetime

from streamemo.calls.call_record import CallRecord, group_calls
from streamemo.calls.recent_tone import RecentTone
from streamemo.calls.stream_record import StreamRecord
from streamemo.events import (
    ANGER,
    Alert,
    Event,
    File,
    Notice,
    NoticeKind,
    StreamStart,
    Utterance,
    began_of,
)

STALE_S = 1800.0  # with no event for this long, a stream's monitor is taken to have died
MOST_ENDED = 200  # in a bounded table
# With no stream, these say that a source gave nothing to analyse.
FAILURES = (NoticeKind.SOURCE_ERROR, NoticeKind.TRUNCATED, NoticeKind.NO_AUDIO)

Key = tuple[str | None, str, str | None]  # the node and run, if events name them, and the stream


class CallTable:
    """A stream is kept if its first event is `wanted`, or if it goes on from one that was kept.

    A `bounded` table keeps only the latest ended streams and utterances, so it can run for ever.
    """

    def __init__(
        self, wanted: Callable[[Event], bool] = lambda _: True, *, bounded: bool = False
    ) -> None:
        self.live: dict[Key, StreamRecord] = {}
        self.ended: deque[StreamRecord] = deque()  # newest first, with those that were lost
        self.streams: dict[StreamRecord, Key] = {}  # in the order in which they were first seen
        self.lost_runs: dict[str, str] = {}  # their nodes' names
        self.notices: Counter[NoticeKind] = Counter()  # about no stream and no failure
        self.failures: dict[str, Notice] = {}  # the latest for each file that has not worked since
        self.n_alerts = self.n_forgotten_calls = 0
        self._wanted, self._bounded = wanted, bounded
        self._latest: dict[Key, StreamRecord | None] = {}  # None for one that is not wanted
        self._analyses: dict[tuple[str, int | None], list[StreamRecord]] = {}  # by file and stream
        self._n_streams: Counter[str] = Counter()  # by call, in a bounded table
        self._runs: set[str] = set()

    def add(self, event: Event) -> StreamRecord | None:
        """Returns its stream's record."""
        run = event.id.rpartition("-")[0] if event.node and event.id else ""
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

    def expire(self, now: datetime, alive: Container[str] = ()) -> None:
        """End the streams whose monitor seems to have died, unless they are named as `alive`."""
        for key, record in list(self.live.items()):
            if record.silent_s(now) > STALE_S and key[2] not in alive:
                self._end(key)

    def calls(self) -> list[CallRecord]:
        """Of a recording that was analysed more than once, only the latest analysis counts."""
        return group_calls(stream for stream in self.streams if not stream.is_replaced)

    def _note(self, notice: Notice) -> None:
        if self._bounded or not self._wanted(notice):
            return
        if notice.kind in FAILURES:
            self.failures[notice.file.url if notice.file else notice.message] = notice
        else:
            self.notices[notice.kind] += 1

    def _begin(self, key: Key, event: Event) -> StreamRecord | None:
        if key in self.live:  # its name has been used again, so its end will never come
            self._end(key)
        if not isinstance(event, StreamStart) and key in self._latest:
            record = self._latest[key]
            if record and record.is_lost:  # it was alive after all
                self.ended.remove(record)
                self.live[key], record.is_lost = record, False
            return record
        earlier, is_wanted = None, self._wanted(event)
        if isinstance(event, StreamStart) and event.continues:
            earlier = self._latest.get(earlier_key := (*key[:2], event.continues))
            is_wanted = earlier is not None if earlier_key in self._latest else is_wanted
        file = event.file if isinstance(event, StreamStart) and not self._bounded else None
        analyses = self._replace_analyses(file, began_of(event)) if file else []
        if not is_wanted:
            self._latest[key] = None
            return None
        record = self.live[key] = self._latest[key] = StreamRecord(event, event, earlier)
        self.streams[record] = key
        analyses.append(record)
        if self._bounded:
            watched = event.alert_emotions if isinstance(event, StreamStart) else None
            record.recent = RecentTone(watched or (ANGER,))
            self._n_streams[record.name] += 1
        return record

    def _replace_analyses(self, file: File, began: datetime | None) -> list[StreamRecord]:
        """Returns those that still stand, which are of other recordings that had its name."""
        self.failures.pop(file.url, None)
        analyses = self._analyses.setdefault((file.url, file.stream), [])
        for record in analyses:
            record.is_replaced = record.file == file or began_of(record.first) == began
        analyses[:] = [record for record in analyses if not record.is_replaced]
        return analyses

    def _end(self, key: Key) -> None:
        record = self.live.pop(key)
        record.is_lost = record.end is None
        self.ended.appendleft(record)
        if self._bounded and len(self.ended) > MOST_ENDED:
            oldest = self.ended.pop()
            oldest.earlier = None  # or a call of many streams would keep them all
            if self._latest[oldest_key := self.streams.pop(oldest)] is oldest:
                del self._latest[oldest_key]
            self._n_streams[oldest.name] -= 1
            if not self._n_streams[oldest.name]:
                del self._n_streams[oldest.name]
                self.n_forgotten_calls += not oldest.is_left_out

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
