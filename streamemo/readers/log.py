"""Read a log's lines, and follow it as it grows."""

import codecs
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from streamemo.errors import SinkError
from streamemo.files import was_replaced
from streamemo.text import without_credentials

READ_BYTES = 1 << 18
LONGEST_LINE_BYTES = 1 << 20
POLL_S = 0.1


def read_lines(path: Path, follow: bool) -> Iterator[list[bytes]]:
    """Follows the name, so it survives rotation by renaming and by truncation."""
    is_stdin = str(path) == "-"
    while True:
        try:
            file = open(sys.stdin.fileno() if is_stdin else path, "rb", 0)  # noqa: SIM115
        except OSError as error:
            name = without_credentials(str(path))  # it may be a mistyped URL
            raise SinkError(f"cannot read the log {name}: {error.strerror}") from error
        with file:
            rest, replaced = b"", False
            while True:
                if data := file.read(READ_BYTES):
                    *lines, rest = (rest + data).removeprefix(codecs.BOM_UTF8).split(b"\n")
                    rest = rest[:LONGEST_LINE_BYTES]
                    if lines:
                        yield lines
                    continue
                ended = not follow or not file.seekable()
                if ended or replaced:
                    break
                yield []
                time.sleep(POLL_S)
                if os.fstat(file.fileno()).st_size < file.tell():
                    rest = b""
                    file.seek(0)
                # The old file is read to its end once more before the new one is opened.
                replaced = not is_stdin and path.exists() and was_replaced(path, file.fileno())
        if rest:
            yield [rest]
        if ended:
            yield []
            return
