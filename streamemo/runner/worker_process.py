"""A `Worker` in a process of its own."""

import contextlib
import multiprocessing
from typing import Any

import msgspec

from streamemo.processes import WORKER_NICENESS, give_way, hold_signals
from streamemo.runner.commands import AnalysisSettings, Batch, Results
from streamemo.runner.worker import Worker

SILENT_S = 60.0  # a worker that takes this long over one batch has hung


class WorkerDied(Exception):
    pass


class WorkerProcess:
    def __init__(self, settings: AnalysisSettings) -> None:
        context = multiprocessing.get_context("spawn")  # forking a process with threads is unsafe
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        hold_signals()
        self._process.start()
        theirs.close()
        self._decoder = msgspec.msgpack.Decoder(Results)
        with contextlib.suppress(OSError):  # `process` reports the death
            self._pipe.send(settings)

    def process(self, batch: Batch) -> Results:
        try:
            self._pipe.send_bytes(msgspec.msgpack.encode(batch))
            if not self._pipe.poll(SILENT_S):
                raise WorkerDied("it stopped answering")
            return self._decoder.decode(self._pipe.recv_bytes())
        except (EOFError, OSError) as error:
            self._process.join(1)
            raise WorkerDied(f"exit code {self._process.exitcode}") from error

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.join()


def _serve(pipe: Any) -> None:
    """Runs until the parent closes its end of the pipe, or dies."""
    give_way(WORKER_NICENESS)
    decoder = msgspec.msgpack.Decoder(Batch)
    with contextlib.suppress(EOFError, ConnectionError):
        worker = Worker(pipe.recv())
        while True:
            results = worker.process(decoder.decode(pipe.recv_bytes()))
            pipe.send_bytes(msgspec.msgpack.encode(results))
