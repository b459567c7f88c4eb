"""A process that answers requests one at a time."""

import contextlib
import multiprocessing
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from streamemo.processes import give_way, hold_signals


class WorkerDied(Exception):
    pass


class Handler[Request, Reply](Protocol):
    def process(self, request: Request, /) -> Reply: ...


class ChildProcess[Request, Reply]:
    """The child calls `make_handler`. One that takes `silent_s` over a request has hung."""

    def __init__(
        self,
        make_handler: Callable[[], Handler[Request, Reply]],
        types: tuple[type[Request], type[Reply]],
        niceness: int,
        silent_s: float,
    ) -> None:
        context = multiprocessing.get_context("spawn")  # forking a process with threads is unsafe
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, niceness), daemon=True)
        hold_signals()
        self._process.start()
        theirs.close()
        self._decoder, self._silent_s = msgspec.msgpack.Decoder(types[1]), silent_s
        with contextlib.suppress(OSError):  # `process` reports the death
            self._pipe.send((make_handler, types[0]))

    def process(self, request: Request) -> Reply:
        try:
            self._pipe.send_bytes(msgspec.msgpack.encode(request))
            if not self._pipe.poll(self._silent_s):
                raise WorkerDied("it stopped answering")
            return self._decoder.decode(self._pipe.recv_bytes())
        except (EOFError, OSError) as error:
            self._process.join(1)
            raise WorkerDied(f"exit code {self._process.exitcode}") from error

    def kill(self) -> None:
        """From any thread."""
        self._process.kill()

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.join()


def _serve(pipe: Any, niceness: int) -> None:
    """Runs until the parent closes its end of the pipe, or dies."""
    give_way(niceness)
    with contextlib.suppress(EOFError, ConnectionError):
        make_handler, request_type = pipe.recv()
        handler, decoder = make_handler(), msgspec.msgpack.Decoder(request_type)
        while True:
            reply = handler.process(decoder.decode(pipe.recv_bytes()))
            pipe.send_bytes(msgspec.msgpack.encode(reply))
