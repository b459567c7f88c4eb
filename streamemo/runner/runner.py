"""Start the threads, run the sources until they end or are stopped, and publish their events."""

import os
import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from streamemo.clips import Clip
from streamemo.errors import StreamemoError
from streamemo.events import EndReason, Event, Notice, NoticeKind
from streamemo.monitor.alert_rule import AlertRule
from streamemo.rules.rules_file import RulesFile
from streamemo.runner.commands import AnalysisSettings
from streamemo.runner.dispatcher import Dispatcher
from streamemo.runner.event_stamps import EventStamps
from streamemo.runner.last_closes import LastCloses
from streamemo.runner.review_material import without_clip
from streamemo.runner.stream_table import StreamTable
from streamemo.runner.supervision import AnyWorker, worker_process
from streamemo.runner.worker import Worker
from streamemo.sinks import Sink
from streamemo.sources.frames import NO_STREAM, Emit, Frame, Note
from streamemo.sources.options import MAX_STREAMS
from streamemo.sources.source import Source, SourceKind
from streamemo.status import HEARTBEAT_S, Status
from streamemo.tagging.tagger import Tagger
from streamemo.text import encodable

if TYPE_CHECKING:
    from streamemo.runner.words_workers import WordsWorkers
    from streamemo.words.worker import WordsSettings

MOST_DEFAULT_WORKERS = 8
SOURCE_STOP_S = 1.0  # a source that takes longer to stop is blocked in a read
STALLED_S = 5.0
REMINDER_S = 300.0
# The passages that may wait before a source is held up. A pipe may be live, so it has an hour's.
BACKLOGS = {SourceKind.FILE: 20, SourceKind.PIPE: 400}
RULES_S = 1.0
LAST_WORDS_S = 10.0  # how long a live monitor that is told to stop waits for them
INCOMPLETE = (NoticeKind.SOURCE_ERROR, NoticeKind.STREAM_ERROR, NoticeKind.TRUNCATED)


def default_workers() -> int:
    n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(n_cores or 1, MOST_DEFAULT_WORKERS)


class Runner:
    """With `n_workers` at 0 the monitors run in this process. With a `node`, events carry its
    name and an id; alerts always have an id. `paced` says that recordings are played in real time,
    so all at once."""

    def __init__(
        self,
        sources: Sequence[Source],
        settings: AnalysisSettings,
        *,
        n_workers: int = 0,
        max_streams: int = MAX_STREAMS,
        node: str | None = None,
        paced: bool = False,
        tagger: Tagger | None = None,
        rules: RulesFile | None = None,
        words: WordsSettings | None = None,
    ) -> None:
        self.sources = sources
        self.sinks: list[Sink] = []
        self.keep_clips: Callable[[Sequence[Clip]], bool] = lambda _: False
        self.watch_frames: Emit = lambda _: None
        self.heartbeat: Callable[[], None] = lambda: None  # called often, unless it has stalled
        self.run_id = uuid.uuid4().hex[:12]
        self.finished: list[Source] = []  # read to their ends, or failed
        self._failed_sources: list[Source] = []
        self.is_incomplete = False  # whether any input failed, or was not whole
        self._rules, self._is_live = rules, paced or any(source.is_live for source in sources)
        self._words = self._make_words(words) if words else None
        settings = replace(settings, has_words=bool(words))
        queue = self._words.queue if self._words else None
        kinds: list[Callable[[AnalysisSettings], AnyWorker]] = [worker_process] * max(n_workers, 1)
        if queue and not self._is_live:  # beside words, tone needs no process
            kinds = [partial(Worker, transcribe=queue.transcribe)] * len(kinds)
        elif not n_workers or all(source.kind is SourceKind.FILE for source in sources):
            kinds[0] = Worker  # with no packets to catch, this process can do a share itself
        self.streams = StreamTable(
            len(kinds), max_streams, settings.analyse_agents, tagger or Tagger()
        )
        self._dispatchers = [
            Dispatcher(self.streams, number, partial(kind, settings), self._publish, queue)
            for number, kind in enumerate(kinds)
        ]
        self._stamps, self._paced = EventStamps(self.run_id, node), paced
        if rules:
            self.streams.apply_rules(rules.book)
        self._stop = threading.Event()
        self._stopping = False
        self._publishing = threading.Lock()
        self._failure: BaseException | None = None
        self._notices: deque[Notice] = deque()
        if not settings.alert and AlertRule().missing_from(settings.model.emotions):
            self.notify(
                NoticeKind.NO_ALERTS, "the model has no anger: name others with --alert-emotions"
            )
        self._check_rules()

    def stop(self) -> None:
        """Safe to call from a signal handler: it takes no lock."""
        self._stopping = True

    def is_stopping(self) -> bool:
        """Whether it was told to stop, or failed, before it had finished by itself."""
        return self._stopping

    def fail(self, error: BaseException) -> None:
        """Stop, and raise this from `run`."""
        self._failure = self._failure or error
        self.stop()

    def notify(self, kind: NoticeKind, message: str) -> None:
        """Publish a notice about the whole process, from any thread, without waiting."""
        self._notices.append(Notice(kind=kind, message=message))

    def status(self) -> Status:
        streams, problem = self.streams, None
        if self._has_stalled():
            problem = "stalled"
        elif any(source.kind is not SourceKind.FILE for source in self._failed_sources):
            problem = "a source has failed"
        elif streams.n_shed or streams.n_waiting or any(source.is_full for source in self.sources):
            problem = "overloaded"
        elif self._words and self._words.is_down:
            problem = "words are not being heard"
        return Status(
            n_streams=streams.n_streams,
            n_shed=streams.n_shed,
            n_waiting=streams.n_waiting,
            n_lost_packets=streams.n_lost_packets,
            n_kernel_drops=sum(source.n_kernel_drops for source in self.sources),
            lag_s=max(dispatcher.lag_s for dispatcher in self._dispatchers),
            problem=problem,
            untranscribed_s=self._words.queue.skipped_s if self._words else 0.0,
        )

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        threads = [self._spawn(dispatcher.run) for dispatcher in self._dispatchers]
        try:
            if self._words:
                self._words.start(self._spawn)
            readers = self._start_sources()
            for dispatcher in self._dispatchers:
                while not (dispatcher.ready.wait(0.05) or self._stopping):
                    pass
            on_ready()
            self._spawn(self._keep_beating)
            self._spawn(self._follow_rules)
            for reader in readers:
                while reader.is_alive() and not self._stopping:
                    reader.join(0.05)
            self._stop.set()
            deadline_s = time.monotonic() + SOURCE_STOP_S
            for reader in readers:
                reader.join(max(deadline_s - time.monotonic(), 0))
        finally:
            self._stop.set()
            self.streams.close()
            if self._words:
                self._finish_words(self._words, threads)
            for queue, thread in zip(self.streams.queues, threads, strict=True):
                queue.finish()
                while thread.is_alive():
                    thread.join(0.05)
            self._close_sinks()
        if self._failure:
            raise self._failure

    def _make_words(self, settings: WordsSettings) -> WordsWorkers:
        from streamemo.runner.words_workers import WordsWorkers

        rules = self._rules
        return WordsWorkers(
            settings, lambda: rules.book.examples if rules else {}, self.notify, self._is_live
        )

    def _finish_words(self, words: WordsWorkers, dispatchers: list[threading.Thread]) -> None:
        """A stream ends only when its last passage has been answered, if only with a refusal."""
        patience_s = LAST_WORDS_S if self._is_live else 0.0
        while self.streams.n_streams and all(thread.is_alive() for thread in dispatchers):
            if self._stopping and (patience_s := patience_s - 0.02) < 0:
                words.close()
            time.sleep(0.02)
        words.close()
        self.is_incomplete |= bool(words.queue.skipped_s) and not (self._is_live or self._stopping)

    def _has_stalled(self) -> bool:
        if self._words and self._words.queue.is_awaited:
            return False
        return any(time.monotonic() - each.done_s > STALLED_S for each in self._dispatchers)

    def _keep_beating(self) -> None:
        """A feed that has failed is told of again and again, or it would pass for a quiet one."""
        reminded_s = time.monotonic()
        while not self._stop.wait(HEARTBEAT_S):
            if not self._has_stalled():
                self.heartbeat()
            if time.monotonic() - reminded_s > REMINDER_S:
                reminded_s = time.monotonic()
                for source in [s for s in self._failed_sources if s.kind is not SourceKind.FILE]:
                    message = f"{source.name}: it failed earlier, and is not being read"
                    self.notify(NoticeKind.SOURCE_ERROR, encodable(message))

    def _follow_rules(self) -> None:
        while self._rules and not self._stop.wait(RULES_S):
            book = self._rules.book
            self._rules.reload(self.notify)
            if self._rules.book is not book:
                self._check_rules()
            self.streams.apply_rules(self._rules.book)

    def _check_rules(self) -> None:
        if self._rules and self._rules.book.needs_words and not self._words:
            self.notify(
                NoticeKind.WORDS_OFF, "the rules have cues, but none is heard without --words"
            )

    def _close_sinks(self) -> None:
        """Last added, first closed, so that the log still gets the others' last notices."""
        while self.sinks:
            with self._publishing:
                closing = self._spawn(self.sinks.pop().close, stops=False)
            while closing.is_alive():  # a webhook may be tried for minutes
                closing.join(0.05)
                self._publish([])
            self._publish([])

    def _start_sources(self) -> list[threading.Thread]:
        """Files take turns, a few at a time. Everything else runs at once."""
        files: deque[Source] = deque()
        others = []
        for source in self.sources:
            if source.kind is SourceKind.FILE and not self._paced:
                files.append(source)
            else:
                others.append(deque([source]))
        queues = others + [files] * min(len(self._dispatchers), len(files))
        return [self._spawn(partial(self._read, queue)) for queue in queues]

    def _read(self, queue: deque[Source]) -> None:
        while not self._stop.is_set():
            try:
                source = queue.popleft()
            except IndexError:
                return
            try:
                self._run_source(source)
            except Exception as error:  # whatever it is, the other sources go on
                self._failed_sources.append(source)
                cause = getattr(error, "strerror", None) or str(error) or repr(error)
                message = f"{source.name}: {cause}"
                trace = (
                    None if isinstance(error, StreamemoError | OSError) else traceback.format_exc()
                )
                self.streams.send(
                    source, [Note(NO_STREAM, NoticeKind.SOURCE_ERROR, message, trace)]
                )
                self.streams.close_streams(source, EndReason.ERROR)
            if not self._stop.is_set():
                self.finished.append(source)

    def _run_source(self, source: Source) -> None:
        send = partial(self._send, source)
        if source.file is None or self._paced:
            source.run(send, self._stop)
            return
        closes, is_whole = LastCloses(send), False
        try:
            source.run(closes, self._stop)
            is_whole = not self._stop.is_set()
        finally:
            closes.finish(is_whole)

    def _send(self, source: Source, frames: list[Frame]) -> None:
        self.watch_frames(frames)
        self.streams.send(source, frames)
        if self._words and source.can_wait and not self._paced:
            self._words.queue.wait_for_room(BACKLOGS[source.kind])

    def _spawn(self, work: Callable[[], None], *, stops: bool = True) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._failure = self._failure or error
                self._stopping |= stops

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _publish(self, events: list[Event], clips: Sequence[Clip] = ()) -> None:
        if clips and not self.keep_clips(clips):
            events = list(map(without_clip, events))
        if not (events or self._notices):
            return
        with self._publishing:
            while self._notices:
                events.append(self._notices.popleft())
            now = datetime.now(UTC)
            events = [self._stamps.stamp(event, now) for event in events]
            self.is_incomplete |= any(
                isinstance(e, Notice) and e.kind in INCOMPLETE for e in events
            )
            for sink in self.sinks:
                sink.write(events)
