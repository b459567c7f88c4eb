"""Write events as JSON lines, to a file or to standard output."""

import contextlib
import errno
import io
import os
import select
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from streamemo.errors import SinkError
from streamemo.events import Event
from streamemo.sinks.outbox import Outbox

MOST_WAITING = 50_000  # events; past this, analysis waits for the log


class LogSink:
    """`path` None is standard output. A failure goes to `fail`, once; a closed pipe is a
    BrokenPipeError."""

    def __init__(self, path: Path | None, fail: Callable[[BaseException], None]) -> None:
        self._path, self._fail = path, fail
        self.error: Exception | None = None
        try:
            self._file = self._open()
        except OSError as error:
            raise SinkError(
                f"cannot write the log {path}: {error.strerror}; choose another with --log FILE"
            ) from error
        self._outbox = Outbox(self._append, MOST_WAITING)

    def write(self, events: Sequence[Event]) -> None:
        self._outbox.put([event.to_json() + b"\n" for event in events])

    def close(self) -> None:
        self._outbox.close()
        self._file.close()
        if self.error:
            raise self.error

    def _open(self) -> io.FileIO:
        if self._path is None:
            return io.FileIO(sys.stdout.fileno(), "w", closefd=False)
        file = io.FileIO(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600))
        if file.seekable() and file.tell():
            with self._path.open("rb") as existing:
                if existing.read(1) not in b"{\r\n\xef":
                    file.close()
                    raise OSError(errno.EINVAL, "it holds something other than events")
                existing.seek(-1, os.SEEK_END)
                if existing.read(1) != b"\n":  # a crash cut the last line short
                    file.write(b"\n")
        return file

    def _append(self, lines: list[bytes]) -> None:
        if self.error:
            return
        data, n_written = b"".join(lines), 0
        try:
            if self._path and was_replaced(self._path, self._file.fileno()):
                self._file.close()
                self._file = self._open()
            while n_written < len(data):
                n_bytes = self._file.write(data[n_written:])
                if not n_bytes:  # another program left the pipe non-blocking
                    select.select([], [self._file], [])
                n_written += n_bytes or 0
        except OSError as error:
            with contextlib.suppress(OSError, ValueError):  # take back half a line
                half = len(data[:n_written].rpartition(b"\n")[2])
                self._file.truncate(self._file.tell() - half)
            self.error = (
                error
                if isinstance(error, BrokenPipeError)
                else SinkError(
                    f"cannot write the log {self._path or 'to standard output'}: {error.strerror}; "
                    "monitoring has stopped, and the last events are not in it"
                )
            )
            self._fail(self.error)


def was_replaced(path: Path, descriptor: int) -> bool:
    """Whether `path` has been rotated away since it was opened."""
    try:
        return not os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return True
