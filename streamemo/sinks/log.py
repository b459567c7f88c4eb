"""Write events as JSON lines, to a file or to standard output. Monitors may share one log."""

import contextlib
import errno
import io
import os
import select
import stat
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from streamemo.errors import SinkError
from streamemo.events import Event
from streamemo.files import locked, was_replaced
from streamemo.sinks.outbox import Outbox

MOST_WAITING = 50_000  # events; past this, analysis waits for the log


class LogSink:
    """`path` None is standard output. A failure goes to `fail`, once; a closed pipe is a
    BrokenPipeError."""

    def __init__(self, path: Path | None, fail: Callable[[BaseException], None]) -> None:
        self._path, self._fail = path, fail
        self.error: Exception | None = None
        try:
            self._file = (
                _open_log(path) if path else io.FileIO(sys.stdout.fileno(), "w", closefd=False)
            )
        except OSError as error:
            raise SinkError(
                f"cannot write the log {path}: {error.strerror}; choose another with --log FILE"
            ) from error
        self._outbox = Outbox(self._deliver, MOST_WAITING)

    def write(self, events: Sequence[Event]) -> None:
        self._outbox.put([event.to_json() + b"\n" for event in events])

    def touch(self) -> None:
        """Set the log's time, to show that its monitor is alive. After rotation, make another."""
        self._outbox.offer([b""])

    def close(self) -> None:
        self._outbox.close()
        self._file.close()
        if self.error:
            raise self.error

    @property
    def _name(self) -> Path:
        """Of a file that the shell has opened, Linux gives the last name that it had."""
        link = f"/dev/fd/{self._file.fileno()}"
        return self._path or Path(os.path.realpath(link).removesuffix(" (deleted)"))

    def _is_replaced(self) -> bool:
        """A file that the shell has opened is followed when it is renamed, but not when erased."""
        if self._path:
            return was_replaced(self._path, self._file.fileno())
        status = os.fstat(self._file.fileno())
        return stat.S_ISREG(status.st_mode) and not status.st_nlink and self._name.is_file()

    def _deliver(self, lines: list[bytes]) -> None:
        if self.error:
            return
        try:
            data = b"".join(lines)
            while not _append(self._file, self._name, data, unless_replaced=self._is_replaced):
                try:
                    replaced, self._file = self._file, _open_log(self._name)
                except OSError:  # if no new file can be made, these events still go to the old one
                    _append(self._file, self._name, data, unless_replaced=lambda: False)
                    raise
                replaced.close()
            if not data and self._file.seekable():
                with contextlib.suppress(OSError, TypeError):  # Windows takes no descriptor
                    os.utime(self._file.fileno())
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


def _open_log(path: Path) -> io.FileIO:
    file = io.FileIO(path, "a", opener=lambda path, flags: os.open(path, flags, 0o600))
    if file.seekable() and file.tell():
        with path.open("rb") as existing:
            if existing.read(1) not in b"{\r\n\xef":
                file.close()
                raise OSError(errno.EINVAL, "it holds something other than events")
    return file


def _append(file: io.FileIO, path: Path, data: bytes, unless_replaced: Callable[[], bool]) -> bool:
    """Add whole lines. A failure takes back its own half line, and never anything else.

    `erase` replaces a log while it holds the lock, so that is asked only once the lock is ours.
    """
    with contextlib.ExitStack() as stack:
        reader = None
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            with contextlib.suppress(OSError):  # it stays open: closing it would release the lock
                reader = stack.enter_context(path.open("rb"))
        stack.enter_context(locked(file))
        if unless_replaced():
            return False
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
    return True
