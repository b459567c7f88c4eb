"""Put several logs in order, so that a call that spans a rotation is read from its start."""

import contextlib
import glob
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from streamemo.errors import SinkError
from streamemo.events import parse_event
from streamemo.readers.log import read_lines


class Log(NamedTuple):
    name: str
    copy_of: Path | None  # an earlier one that begins with the same line


def oldest_first(names: Sequence[str]) -> list[Log]:
    """By their first events. A pipe or a NATS stream cannot be looked at first, and comes last."""
    files = {Path(name).resolve(): name for name in names if Path(name).is_file()}
    others = [name for name in dict.fromkeys(names) if not Path(name).is_file()]
    starts = {name: _start(path) for path, name in files.items()}
    logs, beginning_with = [], dict[bytes, Path]()
    for name in sorted(starts, key=lambda name: (*starts[name], Path(name).stat().st_size)):
        logs.append(Log(name, beginning_with.get(starts[name][1])))
        beginning_with[starts[name][1]] = Path(name)
    return logs + [Log(name, None) for name in others]


def rotated_beside(logs: Sequence[str]) -> list[str]:
    """The rotated copies of these logs that are not among them."""
    named = {Path(name).resolve() for name in logs}
    found = {other for name in logs for other in glob.glob(glob.escape(name) + "[.-][0-9g]*")}
    return sorted(other for other in found if Path(other).resolve() not in named)


def _start(path: Path) -> tuple[float, bytes]:
    lines: list[bytes] = []
    with contextlib.suppress(SinkError):  # it is told when the log is read
        lines = next(read_lines(path, follow=False))
    for line in lines:
        with contextlib.suppress(ValueError, RecursionError):
            if time := parse_event(line).time:
                return time.timestamp(), line
    return math.inf, b""
