"""Read events back from a log or a NATS server."""

import codecs
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from streamemo.errors import SinkError
from streamemo.events import Event, NewerEvent, parse_event
from streamemo.sinks.log import was_replaced
from streamemo.text import without_credentials

READ_BYTES = 1 << 18
LONGEST_LINE_BYTES = 1 << 20
POLL_S = 0.1
MOST_WARNINGS = 5


def read_events(
    where: str,
    *,
    follow: bool,
    warn: Callable[[str], None],
    skipped: Callable[[], object] = lambda: None,
) -> Iterator[list[tuple[bytes, Event]]]:
    """Batches of lines with their events. An empty batch says that there is no more for now.

    `skipped` is called for every line that is not an event, and `warn` for the first few.
    """
    name = without_credentials(where)
    if "://" in where:
        from streamemo.readers.nats import read_lines

        batches = read_lines(where, follow, warn)
    else:
        batches = _read_file(Path(where), follow)
    n_lines = n_events = 0
    problems: list[str] = []  # held back until an event shows that this is a log at all
    for lines in batches:
        batch = []
        for number, line in enumerate(lines, n_lines + 1):
            try:
                batch.append((line, parse_event(line)))
            except NewerEvent as error:
                if batch:
                    yield batch
                raise SinkError(f"cannot read line {number} of {name}: {error}") from None
            except (ValueError, RecursionError) as error:
                if not line.strip():
                    continue
                skipped()
                if len(problems) < MOST_WARNINGS:
                    problems.append(f"line {number} is not an event and was skipped: {error}")
        n_lines, n_events = n_lines + len(lines), n_events + len(batch)
        if n_events:
            for index, problem in enumerate(problems):
                if problem:
                    warn(problem + " (any more go unmentioned)" * (index == MOST_WARNINGS - 1))
                    problems[index] = ""
        elif problems and not lines:
            raise SinkError(f"{name} is not an event log: none of its lines is a UTF-8 JSON event")
        if batch or not lines:
            yield batch


def _read_file(path: Path, follow: bool) -> Iterator[list[bytes]]:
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
