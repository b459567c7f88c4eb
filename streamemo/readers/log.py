"""Read a log's lines, plain or gzipped, and follow it as it grows."""

import codecs
import gzip
import io
import itertools
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streamemo.errors import SinkError
from streamemo.files import was_replaced
from streamemo.readers.bookmark import Bookmark, Place, source_of
from streamemo.text import without_credentials

READ_BYTES = 1 << 16  # more is slower: the batch no longer fits in the processor's cache
LONGEST_LINE_BYTES = 1 << 20
POLL_S = 0.1
GZIP = b"\x1f\x8b"
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


def read_lines(path: Path, follow: bool, bookmark: Bookmark | None = None) -> Iterator[list[bytes]]:
    """An empty batch says that there is no more for now.

    It follows the name, so it survives rotation by renaming and by truncation, and erasure.
    """
    is_stdin, file = str(path) == "-", _open(path)
    bookmark = bookmark if file.seekable() else None
    try:
        if file.peek(2).startswith(GZIP):
            yield from _read_gzip(file, bookmark)
            return
        lines = _lines_of(file, bookmark)
        while True:
            yield from lines
            if not (follow and file.seekable()):
                break
            if bookmark:
                bookmark.heard_s = os.fstat(file.fileno()).st_mtime
            yield []
            time.sleep(POLL_S)
            if os.fstat(file.fileno()).st_size < file.tell():
                lines.rest = b""
                file.seek(0)
            if not is_stdin and path.exists() and was_replaced(path, file.fileno()):
                yield from lines.to_the_end()
                with file as old:
                    file = _open(path)
                    _skip_repeated(old, file)
                lines = _lines_of(file, bookmark)
        yield from lines.to_the_end()
        yield []
    finally:
        file.close()


def _lines_of(file: io.BufferedReader, bookmark: Bookmark | None) -> _Lines:
    if bookmark is None:
        return _Lines(file.read1)
    if not file.tell():
        bookmark.resume(file)
    return _Lines(file.read1, lambda n_left: bookmark.mark(file, file.tell() - n_left))


class _Lines:
    """Each pass gives the whole lines that have come since the last.

    Before each batch, `mark` is told how many of the bytes that were read are not in it.
    """

    def __init__(
        self, read: Callable[[int], bytes], mark: Callable[[int], None] = lambda _: None
    ) -> None:
        self.rest, self._read, self._mark = b"", read, mark

    def __iter__(self) -> Iterator[list[bytes]]:
        while data := self._read(READ_BYTES):
            lines = io.BytesIO(data).readlines()
            lines[0] = (self.rest + lines[0]).removeprefix(codecs.BOM_UTF8)
            self.rest = b"" if data.endswith(b"\n") else lines.pop()[:LONGEST_LINE_BYTES]
            if lines:
                self._mark(len(self.rest))
                yield lines

    def to_the_end(self) -> Iterator[list[bytes]]:
        yield from self
        if self.rest:
            yield [self.rest + b"\n"]


def _open(path: Path) -> io.BufferedReader:
    try:
        return open(sys.stdin.fileno() if str(path) == "-" else path, "rb")
    except OSError as error:
        name = without_credentials(str(path))  # it may be a mistyped URL
        raise SinkError(f"cannot read the log {name}: {error.strerror}") from error


def _read_gzip(file: io.BufferedReader, bookmark: Bookmark | None) -> Iterator[list[bytes]]:
    """It does not grow, so a bookmark need only say that a file of its size has been read."""
    log, whole = gzip.GzipFile(fileobj=file), None
    try:
        if bookmark:
            whole = Place(f"{source_of(log)}.gz", os.fstat(file.fileno()).st_size)
            if bookmark.saved.get(whole.source) == whole:
                yield []
                return
            bookmark.resume(log)
        yield from _Lines(log.read1).to_the_end()
        if bookmark:
            bookmark.place = whole
    except GZIP_ERRORS as error:
        raise SinkError(
            f"{file.name} is cut off or damaged ({error}); `gzip -dc` may recover some of it"
        ) from error
    yield []


def _skip_repeated(old: io.BufferedReader, new: io.BufferedReader) -> None:
    """`erase` puts a copy in a log's place. Go to the copy's first line that the old file lacks."""
    position = 0
    if not os.fstat(old.fileno()).st_nlink:
        old.seek(0)
        position = sum(map(len, itertools.takewhile(lambda line: line in old, new)))
    new.seek(position)


def without_shared_start(batches: Iterable[list[bytes]], other: Path) -> Iterator[list[bytes]]:
    """A log's lines, from the first that differs from those of another."""
    known: Iterator[bytes] = itertools.chain.from_iterable(read_lines(other, follow=False))
    has_differed = False
    for lines in batches:
        if has_differed or not lines:
            yield lines
        elif rest := list(itertools.dropwhile(lambda line: line == next(known, None), lines)):
            has_differed = True
            yield rest
