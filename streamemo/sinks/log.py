"""Write events as JSON lines, to a file or to standard output. Monitors may share one log."""

import contextlib
import errno
import io
import os
import select
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from streamemo.errors import SinkError
from streamemo.events import Event
from streamemo.files import was_replaced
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
        self._outbox = Outbox(self._deliver, MOST_WAITING)

    def write(self, events: Sequence[Event]) -> None:
        self._outbox.put([event.to_json() + b"\n" for event in events])

    def reopen(self) -> None:
        """If the log has been rotated, make the new file now and not at the next event."""
        self._outbox.offer([b""])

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
        return file

    def _deliver(self, lines: list[bytes]) -> None:
        if self.error:
            return
        try:
            try:
                if self._path and was_replaced(self._path, self._file.fileno()):
                    rotated, self._file = self._file, self._open()
                    rotated.close()
            finally:  # if no new file can be made, these events still go to the old one
                _append(self._file, self._path or Path("/dev/stdout"), b"".join(lines))
        except OSError as error:
            self.error = (
                error
                if isinstance(error, BrokenPipeError)
                else SinkError(
                    f"cannot write the log {self._path or 'to standard output'}: {error.strerror}; "
                    "monitoring has stopped, and the last events are not in it"
                )
            )
            self._fail(self.error)


def _append(file: io.FileIO, path: Path, data: bytes) -> None:
    """Add whole lines. A failure takes back its own half line, and never anything else."""
    with contextlib.ExitStack() as stack:
        reader = None
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            with contextlib.suppress(OSError):  # it stays open: closing it would release the lock
                reader = stack.enter_context(path.open("rb"))
        stack.enter_context(_locked(file))
        if reader and reader.seek(0, os.SEEK_END):
            reader.seek(-1, os.SEEK_END)
            if reader.read(1) != b"\n":  # a crash cut the last line short
                data = b"\n" + data
        n_written = 0
        try:
            while n_written < len(data):
                n_bytes = file.write(data[n_written:])
                if not n_bytes:  # another program left the pipe non-blocking
                    select.select([], [file], [])
                n_written += n_bytes or 0
        except OSError:
            half = len(data[:n_written].rpartition(b"\n")[2])
            with contextlib.suppress(OSError):
                if half and file.tell() == os.fstat(file.fileno()).st_size:
                    file.truncate(file.seek(-half, os.SEEK_CUR))
            raise


@contextlib.contextmanager
def _locked(file: io.FileIO) -> Iterator[None]:
    """Keep other monitors out, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX)
                stack.callback(fcntl.lockf, file, fcntl.LOCK_UN)
        yield
