"""Replace logs with copies that lack some lines, while monitors go on writing to them.

A log is locked from the reading of its last lines until its copy has its name. A monitor waits
for that lock, and then opens the copy. If this is killed, each log is as it was, or is done.
"""

import codecs
import contextlib
import gzip
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import psutil

from streamemo.erasing.choice import Subject, Survey
from streamemo.errors import SinkError
from streamemo.events import NewerEvent
from streamemo.files import copy_access, locked, was_replaced
from streamemo.readers.log import GZIP, GZIP_ERRORS


@dataclass
class Log:
    name: str
    path: Path  # with no link in it
    file: IO[bytes]
    lines: IO[bytes] | gzip.GzipFile
    subjects: list[Subject] = field(default_factory=list)  # for each line
    n_erased: int = 0

    @property
    def draft(self) -> Path:
        return self.path.with_name(f".{self.path.name}.erasing")


def erase_lines(
    names: Sequence[str], survey: Survey, *, dry_run: bool, first: Callable[[], None]
) -> list[Log]:
    """`names` are oldest first. `first` runs once the survey is whole, before any log changes."""
    with contextlib.ExitStack() as stack:
        logs = [_open(name, "rb" if dry_run else "r+b", stack) for name in names]
        for log in logs:
            _read(log, survey, to_the_end=dry_run)
        for log in [] if dry_run else logs:
            stack.enter_context(locked(log.file))
            if was_replaced(log.path, log.file.fileno()):
                raise SinkError(f"{log.name} was rotated meanwhile; nothing is erased: try again")
            stack.callback(log.draft.unlink, missing_ok=True)  # or one that a killed run has left
            _read(log, survey, to_the_end=True)
        for log in logs:
            log.subjects = list(map(survey.erases, log.subjects))
            log.n_erased = log.subjects.count(True)
        changed = [log for log in logs if log.n_erased and not dry_run]
        _check_writers(changed)
        for log in changed:
            _write_draft(log)
        first()
        # The newest go first, so that a call's start, with its tags, is there for a second try.
        for log in reversed(changed):
            if was_replaced(log.path, log.file.fileno()):
                raise SinkError(f"{log.name} was rotated meanwhile: try again")
            log.draft.replace(log.path)
    return logs


def _open(name: str, mode: str, stack: contextlib.ExitStack) -> Log:
    path = Path(name).resolve()
    try:
        file: IO[bytes] = stack.enter_context(path.open(mode))
    except OSError as error:
        raise SinkError(f"cannot erase from {name}: {error.strerror}") from error
    is_gzip = file.read(len(GZIP)) == GZIP
    file.seek(0)
    return Log(name, path, file, gzip.GzipFile(fileobj=file, mode="rb") if is_gzip else file)


def _read(log: Log, survey: Survey, to_the_end: bool) -> None:
    """Until the log is locked, its last line may be only half written."""
    try:
        for line in log.lines:
            if not (to_the_end or line.endswith(b"\n")):
                log.lines.seek(-len(line), os.SEEK_CUR)
                break
            log.subjects.append(survey.add(line.removeprefix(codecs.BOM_UTF8)))
    except (NewerEvent, *GZIP_ERRORS) as error:
        raise SinkError(f"cannot read {log.name}, so nothing is erased: {error}") from None
    if to_the_end and _has_only_other_text(log):
        raise SinkError(f"{log.name} is not an event log, so nothing is erased")


def _has_only_other_text(log: Log) -> bool:
    """Stops looking at the first event."""
    has_text = False
    for subject in log.subjects:
        if not isinstance(subject, bytes):
            return False
        has_text |= bool(subject.strip())
    return has_text


def _write_draft(log: Log) -> None:
    log.draft.unlink(missing_ok=True)
    log.draft.touch(0o600, exist_ok=False)
    with log.draft.open("wb") as draft:
        log.lines.seek(0)
        kept = (line for line, goes in zip(log.lines, log.subjects, strict=False) if not goes)
        if log.lines is log.file:
            draft.writelines(kept)
        else:
            with gzip.GzipFile("", "wb", 6, draft) as packed:
                packed.writelines(kept)
        draft.flush()
        os.fsync(draft.fileno())
    copy_access(log.path, log.draft)
    shutil.copystat(log.path, log.draft)


def _check_writers(logs: Sequence[Log]) -> None:
    """A program such as `tee` would go on writing to the old file, and all that would be lost.

    A monitor's workers have its output too, and so may the shell that started it.
    """
    for log in logs:
        writers, related = list(_writers(log.path)), set()
        for monitor, command in writers:
            if any(Path(word).name == "streamemo" for word in command[:4]):
                with contextlib.suppress(psutil.Error):
                    related |= {monitor, *monitor.parents(), *monitor.children()}
        for writer, command in writers:
            if writer not in related:
                raise SinkError(
                    f"{Path(command[0]).name} is writing to {log.name}, and would lose events, so "
                    "nothing is erased: stop it, or let the monitor write the log with --log"
                )


def _writers(path: Path) -> Iterator[tuple[psutil.Process, list[str]]]:
    """The other processes that can be seen to have it open for writing, with their commands."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            files = process.open_files() if process.pid != os.getpid() else ()
            if any(f.path == str(path) and getattr(f, "mode", "r") != "r" for f in files):
                yield process, process.cmdline() or [process.name()]
