"""Replace a worker that dies or hangs."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from streamemo.errors import StreamemoError
from streamemo.events import NoticeKind
from streamemo.processes import WORKER_NICENESS
from streamemo.runner.child_process import ChildProcess, WorkerDied
from streamemo.runner.commands import AnalysisSettings, Batch, Command, Results
from streamemo.runner.worker import Worker
from streamemo.sources.frames import NO_STREAM, Note

SILENT_S = 60.0


class AnyWorker(Protocol):
    def process(self, batch: Batch) -> Results: ...

    def close(self) -> None: ...


def worker_process(settings: AnalysisSettings) -> AnyWorker:
    return ChildProcess(partial(Worker, settings), (Batch, Results), WORKER_NICENESS, SILENT_S)


class SupervisedWorker:
    """`restart_streams` gives the commands with which a new worker takes over from a dead one."""

    def __init__(
        self, start_worker: Callable[[], AnyWorker], restart_streams: Callable[[], list[Command]]
    ) -> None:
        self._start_worker, self._restart_streams = start_worker, restart_streams
        self._worker = start_worker()

    def process(self, batch: Batch) -> Results:
        """If the worker dies, a new one repeats the batch."""
        try:
            return self._worker.process(batch)
        except WorkerDied as death:
            self._worker.close()
            self._worker = self._start_worker()
            message = f"a worker died ({death}) and was replaced"
        commands = [Note(NO_STREAM, NoticeKind.WORKER_CRASHED, message), *self._restart_streams()]
        commands += batch.urgent + batch.commands
        try:
            return self._worker.process(Batch(commands, batch.now_s))
        except WorkerDied as death:
            raise StreamemoError(f"a worker died twice in a row ({death})") from death

    def close(self) -> None:
        self._worker.close()
