"""Run sources until they end or are stopped, and stamp and publish what their monitors say."""

import itertools
import os
import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from streamemo.errors import StreamemoError
from streamemo.events import Alert, EndReason, Event, Notice, NoticeKind, StreamEnd
from streamemo.monitor.alerts import AlertRule
from streamemo.runner.lifecycle import Router
from streamemo.runner.stream_analyser import Analysis, Meter
from streamemo.runner.worker import Results, Worker
from streamemo.runner.worker_process import WorkerProcess
from streamemo.runner.worker_queue import Lane, Processor
from streamemo.sinks import Sink
from streamemo.sources.frames import NO_STREAM, Note, Source

MAX_STREAMS = 2000
MOST_DEFAULT_WORKERS = 8
SOURCE_STOP_S = 1.0  # a source that takes longer to stop is blocked in a read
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
        analysis: Analysis,
        *,
        n_workers: int = 0,
        max_streams: int = MAX_STREAMS,
        node: str | None = None,
        paced: bool = False,
    ) -> None:
        self.sources = sources
        self.sinks: list[Sink] = []
        self.meters: dict[str, Meter] = {}  # by stream name
        self.run_id = uuid.uuid4().hex[:12]
        self.failed_sources: list[Source] = []
        self.is_incomplete = False  # whether any input failed, or was not whole
        kinds: list[Callable[[Analysis], Processor]] = [WorkerProcess] * max(n_workers, 1)
        if not n_workers or not any(source.live for source in sources):
            kinds[0] = Worker  # with no packets to catch, this process can do a share itself
        self.lanes = [Lane(partial(kind, analysis), self._publish) for kind in kinds]
        self.router = Router(self.lanes, max_streams, analysis.analyse_agents)
        self._node, self._paced = node, paced
        self._ids = itertools.count(1)
        self._stop = threading.Event()
        self._stopping = False
        self._publishing = threading.Lock()
        self._failure: BaseException | None = None
        self._notices: deque[Notice] = deque()
        if not analysis.alert and AlertRule().missing_from(analysis.model.emotions):
            self.notify(
                NoticeKind.NO_ALERTS, "the model has no anger: name others with --alert-emotions"
            )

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

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        lanes = [self._spawn(partial(self._run_lane, lane)) for lane in self.lanes]
        try:
            readers = self._start_sources()
            for lane in self.lanes:
                while not (lane.ready.wait(0.05) or self._stopping):
                    pass
            on_ready()
            for reader in readers:
                while reader.is_alive() and not self._stopping:
                    reader.join(0.05)
            self._stop.set()
            deadline_s = time.monotonic() + SOURCE_STOP_S
            for reader in readers:
                reader.join(max(deadline_s - time.monotonic(), 0))
        finally:
            self._stop.set()
            self.router.close()
            for lane, thread in zip(self.lanes, lanes, strict=True):
                lane.finish()
                while thread.is_alive():
                    thread.join(0.05)
            self._close_sinks()
        if self._failure:
            raise self._failure

    def _close_sinks(self) -> None:
        """Last added, first closed, so that the log still gets the others' last notices."""
        while self.sinks:
            with self._publishing:
                closing = self._spawn(self.sinks.pop().close, stops=False)
            while closing.is_alive():  # a webhook may be tried for minutes
                closing.join(0.05)
                self._publish(Results([], {}))
            self._publish(Results([], {}))

    def _start_sources(self) -> list[threading.Thread]:
        """Recordings take turns, a few at a time. Everything else runs at once."""
        waiting = deque(s for s in self.sources if s.recorded and not self._paced)
        others = [deque([s]) for s in self.sources if self._paced or not s.recorded]
        queues = others + [waiting] * min(len(self.lanes), len(waiting))
        return [self._spawn(partial(self._read, queue)) for queue in queues]

    def _read(self, queue: deque[Source]) -> None:
        while not self._stop.is_set():
            try:
                source = queue.popleft()
            except IndexError:
                return
            try:
                source.run(partial(self.router.send, source), self._stop)
            except Exception as error:  # whatever it is, the other sources go on
                self.failed_sources.append(source)
                cause = getattr(error, "strerror", None) or str(error) or repr(error)
                message = f"{source.name}: {cause}"
                trace = (
                    None if isinstance(error, StreamemoError | OSError) else traceback.format_exc()
                )
                self.router.send(source, [Note(NO_STREAM, NoticeKind.SOURCE_ERROR, message, trace)])
                self.router.close_streams(source, EndReason.ERROR)

    def _run_lane(self, lane: Lane) -> None:
        try:
            lane.run()
        finally:
            lane.finish()  # so that no source waits for room that will never come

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

    def _publish(self, results: Results) -> None:
        opened = self.router.opened
        self.meters.update((opened[number].name, meter) for number, meter in results.meters.items())
        if not (results.events or self._notices):
            return
        with self._publishing:
            while self._notices:
                results.events.append((NO_STREAM, self._notices.popleft()))
            now = datetime.now(UTC)
            events = [self._stamp(event, number, now) for number, event in results.events]
            self.is_incomplete |= any(
                isinstance(e, Notice) and e.kind in INCOMPLETE for e in events
            )
            for sink in self.sinks:
                sink.write(events)

    def _stamp(self, event: Event, number: int, now: datetime) -> Event:
        if self._node or isinstance(event, Alert):
            event = replace(event, node=self._node, id=f"{self.run_id}-{next(self._ids)}")
        opened = self.router.opened.get(number)
        if opened is None:
            return replace(event, time=now)
        if isinstance(event, StreamEnd):
            del self.router.opened[number]
            self.meters.pop(opened.name, None)
        return replace(event, time=now, stream=opened.name, call=opened.call, role=opened.role)
