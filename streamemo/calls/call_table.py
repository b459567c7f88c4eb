"""The one fold of events into streams and calls. Every view reads it."""

import math
from collections import Counter, deque
from collections.abc import Callable, Container
from datetime import datetime

from streamemo.calls.call_record import CallRecord, group_calls
from streamemo.calls.stream_record import StreamRecord
from streamemo.events import Alert, Event, Notice, NoticeKind, StreamStart, Utterance

STALE_S = 1800.0  # with no event for this long, a stream's monitor is taken to have died
MOST_ENDED, MOST_UTTERANCES = 200, 120  # in a bounded table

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
        self.lost_runs: dict[str, str] = {}  # their nodes' names
        self.notices: Counter[NoticeKind] = Counter()
        self.n_ended = self.n_alerts = 0
        self._wanted, self._bounded = wanted, bounded
        self._records: dict[StreamRecord, Key] = {}  # in the order in which they began
        self._latest: dict[Key, StreamRecord | None] = {}  # None for one that is not wanted
        self._runs: set[str] = set()

    def add(self, event: Event) -> None:
        run = event.id.rpartition("-")[0] if event.node and event.id else ""
        key = event.node, run, event.stream
        record = self.live.get(key)
        if record is None or type(event) is not Utterance:  # most events skip this
            self._track_node(run, event)
            # A bare `Monitor` names no stream, but a notice with none is about the whole process.
            has_stream = event.stream is not None or not isinstance(event, Notice)
            if has_stream and (record is None or isinstance(event, StreamStart)):
                record = self._begin(key, event)
            self.n_alerts += record is not None and isinstance(event, Alert)
            if isinstance(event, Notice):
                self.notices[event.kind] += self._wanted(event)
        if record:
            record.add(event)
            if record.end and key in self.live:
                self._end(key)

    def expire(self, now: datetime, alive: Container[str] = ()) -> None:
        """End the streams whose monitor seems to have died, unless they are named as `alive`."""
        for key, record in list(self.live.items()):
            if record.silent_s(now) > STALE_S and key[2] not in alive:
                self._end(key)

    def calls(self) -> list[CallRecord]:
        return group_calls(self._records)

    def _begin(self, key: Key, event: Event) -> StreamRecord | None:
        if key in self.live:  # its name has been used again, so its end will never come
            self._end(key)
        if not isinstance(event, StreamStart) and key in self._latest:
            record = self._latest[key]
            if record and record.is_lost:  # it was alive after all
                self.ended.remove(record)
                self.live[key], record.is_lost, self.n_ended = record, False, self.n_ended - 1
            return record
        earlier, is_wanted = None, self._wanted(event)
        if isinstance(event, StreamStart) and event.continues:
            earlier = self._latest.get(earlier_key := (*key[:2], event.continues))
            is_wanted = earlier is not None if earlier_key in self._latest else is_wanted
        if not is_wanted:
            self._latest[key] = None
            return None
        record = StreamRecord(event, event, earlier, MOST_UTTERANCES if self._bounded else math.inf)
        self.live[key] = self._latest[key] = record
        self._records[record] = key
        return record

    def _end(self, key: Key) -> None:
        record = self.live.pop(key)
        record.is_lost = record.end is None
        self.ended.appendleft(record)
        self.n_ended += 1
        if self._bounded and len(self.ended) > MOST_ENDED:
            oldest = self.ended.pop()
            oldest.earlier = None  # or a call of many streams would keep them all
            if self._latest[oldest_key := self._records.pop(oldest)] is oldest:
                del self._latest[oldest_key]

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
