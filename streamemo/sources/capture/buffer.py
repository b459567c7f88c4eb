"""One buffer for all of a capture's bytes, which may be hundreds of megabytes a second."""

import contextlib
import select
import sys
from typing import Any

import numpy as np

from streamemo.arrays import Ints
from streamemo.sources.recordings.bytestream import ByteStream

BATCH_BYTES, LARGEST_BLOCK_BYTES = 1 << 21, 1 << 24
PIPE_BYTES = 1 << 20  # the most that Linux lets a user ask for


class Buffer:
    """The unread bytes are `data[at:end]`. They may move whenever more are asked for."""

    def __init__(self, stream: ByteStream) -> None:
        self.data, self.at, self.end = bytearray(BATCH_BYTES), 0, 0
        self._stream, self._has_ended = stream, False
        self._poll = _watch(stream.raw) if stream.raw and not stream.file else None

    def wait_for(self, n_bytes: int, timeout_s: float | None = None) -> bool:
        """Whether they have come in time, or never will. It also takes all else that has come."""
        if self.end - self.at >= n_bytes or self._has_ended:
            return True
        rest = self.data[self.at : self.end]
        if n_bytes > len(self.data):
            self.data = bytearray(n_bytes)
        self.data[: len(rest)], self.at, self.end = rest, 0, len(rest)
        while self.end < len(self.data) and not self._has_ended:
            is_enough = self.end >= n_bytes
            if not self._is_ready(0 if is_enough else timeout_s):
                return is_enough
            n_read = self._stream.read_into(memoryview(self.data)[self.end :])
            self.end, self._has_ended = self.end + n_read, not n_read
        return True

    def peek(self, n_bytes: int) -> bytes:
        """Fewer only at the end."""
        self.wait_for(n_bytes)
        return bytes(self.data[self.at : min(self.at + n_bytes, self.end)])

    def skip(self, n_bytes: int) -> None:
        """Of those that have come."""
        self.at = min(self.at + n_bytes, self.end)

    def _is_ready(self, timeout_s: float | None) -> bool:
        if self._stream.file or self._stream.has_unread:
            return True
        if self._poll is None:  # it cannot be watched, so only what is needed is waited for
            return timeout_s != 0
        return bool(self._poll.poll(timeout_s and 1000 * timeout_s))


class Numbers:
    """Reads numbers at each of many places in some bytes. Those past their end mean nothing."""

    def __init__(self, data: bytes | bytearray, order: str) -> None:
        self._data, self._order = data, order

    def __call__(self, places: Ints, n_bytes: int = 1) -> Ints:
        return self.several(places, 1, n_bytes)[0]  # type: ignore[no-any-return]

    def several(self, places: Ints, n_numbers: int, n_bytes: int) -> Ints:
        """A row for each of so many that follow one another. It costs little more than one."""
        size = n_numbers * n_bytes
        last = len(self._data) - size
        windows = np.ndarray((last + 1,), f"V{size}", self._data, strides=(1,))
        found = windows[np.minimum(places, last)].view(f"{self._order}u{n_bytes}")
        return found.reshape(-1, n_numbers).T.astype(np.int64, order="C")


def _watch(pipe: Any) -> Any:
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    if sys.platform == "win32":
        return None
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return poll
