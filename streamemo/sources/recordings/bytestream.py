"""Read a file or a pipe once through, looking ahead, and one joined part at a time."""

import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

READ_BYTES = 1 << 18
SIGNATURE_BYTES = 16
_GZIP = b"\x1f\x8b\x08"


class Signature:
    """How a kind of file begins: fixed bytes, and then a pattern."""

    def __init__(self, prefix: bytes, rest: bytes = b"") -> None:
        self.prefix, self.pattern = prefix, re.compile(re.escape(prefix) + rest, re.S)


class ByteStream:
    """Only `peek` waits for more of a pipe than has already come."""

    def __init__(self, read: Callable[[int], Any], raw: io.RawIOBase | None = None) -> None:
        """`raw` is what `read` reads, if the bytes are as they came."""
        self.raw, self.file = raw, raw if raw and raw.seekable() else None
        self.position = self.file.tell() if self.file else 0
        self.is_damaged = False  # its gzip is
        self._read = read
        self._buffer, self._at = b"", 0

    def peek(self, n_bytes: int) -> bytes:
        """Fewer only at the end."""
        while len(self._buffer) - self._at < n_bytes and self._fill():
            pass
        return self._buffer[self._at : self._at + n_bytes]

    def read(self, n_bytes: int, before: Sequence[Signature] = ()) -> bytes:
        """Some bytes, or none at the end and where one of these signatures begins."""
        while (n_clear := self._count_clear(n_bytes, before)) is None:
            if not self._fill():
                n_clear = n_bytes
                break
        data = self._buffer[self._at : self._at + n_clear]
        self._at += len(data)
        self.position += len(data)
        return data

    def read_into(self, room: memoryview) -> int:
        """Like `read`, but it spares a copy where it can."""
        if self.raw and not self.has_unread:
            return self.raw.readinto(room) or 0
        data = self.read(len(room))
        room[: len(data)] = data
        return len(data)

    @property
    def has_unread(self) -> bool:
        return self._at < len(self._buffer)

    def skip(self, n_bytes: int) -> None:
        while n_bytes and (data := self.read(n_bytes)):
            n_bytes -= len(data)

    def _count_clear(self, most: int, signatures: Sequence[Signature]) -> int | None:
        """How many bytes surely come before any signature, or None if more must be seen."""
        buffer, at = self._buffer, self._at
        end = min(at + most, len(buffer))
        for signature in signatures:
            if match := signature.pattern.search(buffer, at, end + SIGNATURE_BYTES):
                if match.start() == at:
                    return 0
                end = min(end, match.start())
            for start in range(max(len(buffer) - SIGNATURE_BYTES, at), end):
                if signature.prefix.startswith(buffer[start : start + len(signature.prefix)]):
                    end = start
                    break
        return end - at or None

    def _fill(self) -> bool:
        try:
            data = self._read(READ_BYTES)
        except EOFError, zlib.error, gzip.BadGzipFile:
            data, self.is_damaged = b"", True
        if not data:
            self._read = lambda _: b""
        self._buffer, self._at = self._buffer[self._at :] + data, 0
        return bool(data)


@contextmanager
def open_bytes(path: Path | None) -> Iterator[ByteStream]:
    """The bytes of a file or, for None, of standard input, unpacked if they are gzipped."""
    # Unbuffered, so that a read returns whatever has come.
    with open(path or 0, "rb", 0, closefd=bool(path)) as file:
        stream = ByteStream(file.read, file)
        if stream.peek(len(_GZIP)) == _GZIP:
            stream = ByteStream(gzip.GzipFile(fileobj=cast(Any, stream), mode="rb").read1)
        yield stream


class Part:
    """As a file: `head`, then the stream up to the next of these signatures or for `size` bytes."""

    def __init__(
        self,
        stream: ByteStream,
        ends: Sequence[Signature],
        head: bytes = b"",
        size: float = math.inf,
    ) -> None:
        self.n_left, self.tail = size, b""  # the last bytes read
        self.head, self._stream, self._ends = head, stream, ends

    def read(self, n_bytes: int = READ_BYTES) -> bytes:
        data, self.head = self.head[:n_bytes], self.head[n_bytes:]
        if not data and self.n_left:
            data = self._stream.read(int(min(n_bytes, self.n_left)), self._ends)
            self.n_left -= len(data)
        self.tail = data if len(data) >= READ_BYTES else self.tail[-READ_BYTES:] + data
        return data

    def drain(self) -> int:
        """Pass over the rest, and count it."""
        return sum(map(len, iter(self.read, b"")))


class Window(io.RawIOBase):
    """A range of a file, as a seekable file of its own. It leaves the file where it was."""

    def __init__(self, file: io.RawIOBase, start: int, end: int) -> None:
        self._file, self._start, self._size, self._at = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def read(self, size: int = -1) -> bytes:
        before = self._file.tell()
        self._file.seek(self._start + min(self._at, self._size))
        data = self._file.read(max(min(size, self._size - self._at), 0)) or b""
        self._file.seek(before)
        self._at += len(data)
        return data
