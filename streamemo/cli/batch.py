"""A run over a folder: what is left to do, how far it has come, and what went wrong."""

import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from streamemo.calls.call_table import CallTable
from streamemo.calls.finished_files import FinishedFiles
from streamemo.cli.options import print_message
from streamemo.cli.outputs import STANDARD_OUTPUT
from streamemo.events import Alert, Event, Notice, NoticeKind
from streamemo.readers.events import fold_logs
from streamemo.readers.log import LONGEST_LINE_BYTES
from streamemo.runner.runner import INCOMPLETE, Runner
from streamemo.sinks.stderr import message_line
from streamemo.sources.source import Source, SourceKind
from streamemo.tagging.tagger import Tagger
from streamemo.text import clock, count, printable

FRAME_S, LINE_EVERY_S = 0.2, 10.0  # on a terminal, and elsewhere
_FAILURES = (*INCOMPLETE, NoticeKind.NO_AUDIO)


def unfinished(sources: list[Source], log: str) -> list[Source]:
    table = CallTable()
    if _has_whole_line(Path(log)):
        fold_logs([log], table, print_message)
    finished = FinishedFiles(table)
    return [s for s in sources if not (s.kind is SourceKind.FILE and s.file in finished)]


def _has_whole_line(log: Path) -> bool:
    if not log.is_file():
        return False
    with log.open("rb") as file:
        return file.readline(LONGEST_LINE_BYTES).endswith(b"\n")


class Progress:
    """A sink. It shows a bar, and holds back the notices about recordings until the end."""

    def __init__(
        self, runner: Runner, tagger: Tagger, log: str | None, n_skipped: int, n_others: int
    ) -> None:
        self._runner, self._tagger, self._log = runner, tagger, log
        self._n_skipped, self._n_others = n_skipped, n_others
        self._n_alerts = self._n_counted = self._n_bytes_done = 0
        self._n_bytes = sum(source.n_bytes for source in runner.sources) or 1
        self._failures: list[Notice] = []
        # For each sort of notice: how many came, and the first.
        self._others: dict[tuple[NoticeKind, str], tuple[int, Notice]] = {}
        self._urgent: deque[Notice] = deque()
        self._began_s, self._closing = time.monotonic(), threading.Event()
        has_bar = sys.stderr.isatty() and not (log == STANDARD_OUTPUT and sys.stdout.isatty())
        self._thread = threading.Thread(target=self._bar if has_bar else self._lines, daemon=True)
        self._thread.start()

    def write(self, events: Sequence[Event]) -> None:
        for event in events:
            self._n_alerts += isinstance(event, Alert)
            if not isinstance(event, Notice) or event.kind == NoticeKind.BACKGROUND_TALK:
                continue
            if not (event.stream or event.file):
                self._urgent.append(event)
            elif event.kind in _FAILURES:
                self._failures.append(event)
            else:
                key = event.kind, event.message if event.kind == NoticeKind.UNTAGGED else ""
                n_times, first = self._others.get(key, (0, event))
                self._others[key] = n_times + 1, first

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._tell_urgent()
        n_done = len(self._runner.finished)
        parts = [f"read {count(n_done, 'recording')} in {clock(time.monotonic() - self._began_s)}"]
        parts += [count(self._n_alerts, "alert")]
        parts += [f"{self._n_skipped:,} already in the log"] * bool(self._n_skipped)
        parts += [f"{count(self._n_others, 'other file')} passed over"] * bool(self._n_others)
        print_message("; ".join(parts))
        for n_times, first in self._others.values():
            more = f" (and {n_times - 1:,} more like it)" * (n_times > 1)
            print(message_line(first) + more, file=sys.stderr)
        if undated := self._tagger.undated:
            print_message(
                f"{count(len(undated), 'recording')} dated by the file's last change, which "
                "copying may alter; --name-pattern or --call-list can give the real time"
            )
        self._tell_failures()
        has_file = self._log not in (None, STANDARD_OUTPUT)
        if n_left := len(self._runner.sources) - n_done:
            print_message(f"stopped with {n_left:,} to do" + "; add --resume to go on" * has_file)
        elif has_file and sys.stderr.isatty():
            print_message(f"next: streamemo report {self._log} -o calls.html")

    def _tell_failures(self) -> None:
        if self._failures:
            print_message(f"{len(self._failures):,} could not be analysed in full:")
        for notice in sorted(self._failures, key=message_line):
            print(message_line(notice).replace("streamemo:", " ", 1), file=sys.stderr)
        for traceback in {notice.traceback for notice in self._failures if notice.traceback}:
            print(*map(printable, traceback.splitlines()), sep="\n", file=sys.stderr)

    def _tell_urgent(self) -> None:
        while self._urgent:
            print(message_line(self._urgent.popleft()), file=sys.stderr)

    def _status(self) -> tuple[float, str]:
        """The share that is done, by the sizes of the files, and a line about it."""
        new = self._runner.finished[self._n_counted :]
        self._n_counted += len(new)
        self._n_bytes_done += sum(source.n_bytes for source in new)
        share = self._n_bytes_done / self._n_bytes
        parts = [f"{self._n_counted:,} of {len(self._runner.sources):,}"]
        if share:
            parts.append(f"{clock((time.monotonic() - self._began_s) * (1 / share - 1))} left")
        parts.append(count(self._n_alerts, "alert"))
        parts += [f"{len(self._failures):,} failed"] * bool(self._failures)
        return share, ", ".join(parts)

    def _bar(self) -> None:
        from rich import progress as rich
        from rich.console import Console

        columns = (
            rich.BarColumn(24),
            rich.TaskProgressColumn(),
            rich.TextColumn("{task.description}"),
        )
        console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        with rich.Progress(
            *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=1)
            while not self._closing.wait(FRAME_S):
                self._tell_urgent()
                share, text = self._status()
                bar.update(task, completed=share, description=text, refresh=True)

    def _lines(self) -> None:
        told_s = time.monotonic()
        while not self._closing.wait(FRAME_S):
            self._tell_urgent()
            if time.monotonic() - told_s >= LINE_EVERY_S:
                told_s = time.monotonic()
                print_message(self._status()[1])
