"""A phone system's CSV export: a row of tags for each call, found by its file or by its id."""

import csv
import os
import re
import threading
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from urllib.parse import unquote

from streamemo.errors import SourceError
from streamemo.spreadsheet import Rows, find_table, heading, identifier, read_text, unless_blank
from streamemo.tagging.dates import DateOrder, find_order, parse_moment
from streamemo.tagging.name_pattern import without_extension

# Headings are compared without their spaces.
_FILE = re.compile(r"path|(call)?(file|(recording|audio)(file)?)(name|path|url)?")
_ID = re.compile(
    r"call|id|(call|unique|conversation|contact|interaction)s?id|(call)?uuid|userfield"
)
_DATE = re.compile(r"began|(call)?(start(ed(at)?|stamp)?|(start)?date(time)?)|timestamp")
_TIME = re.compile(r"(call)?(start)?time")  # whole, or to go with a date
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d.*")


@dataclass(frozen=True, slots=True)
class Entry:
    parameters: dict[str, str]
    began: datetime | None


class CallList:
    """Rows may be added while it is in use. Later rows about a call add to earlier ones."""

    def __init__(self, path: Path, order: DateOrder | None = None) -> None:
        self.path, self._order = path, order
        self._lock = threading.Lock()
        self._version: object = None
        self._text, self._n_head_lines = "", 0
        self._by_id: dict[str, Entry] = {}
        self._by_file: defaultdict[str, dict[tuple[str, ...], Entry]] = defaultdict(dict)
        self.refresh()

    def refresh(self) -> None:
        """Raises SourceError once for each faulty version of the file, and keeps what it had."""
        with self._lock:
            try:
                status = self.path.stat()
                version: object = status.st_ino, status.st_size, status.st_mtime_ns
            except OSError as error:
                version = error.errno
            if version != self._version:
                self._version = version
                try:
                    self._read(read_text(self.path))
                except ValueError as error:
                    raise SourceError(str(error)) from error

    def find(self, call: str | None, path: PurePath | None) -> Entry | None:
        """If the list names no files, a file may be named for its call's id."""
        if path is None:
            return self._by_id.get(call.casefold()) if call else None
        parts = _parts(path.as_posix())
        stem = without_extension(parts[0])
        namesakes = dict(self._by_file.get(stem, {}))
        ranks = {listed: _likeness(listed, parts) for listed in namesakes}
        highest = max(ranks.values(), default=None)
        best = [listed for listed, rank in ranks.items() if rank == highest]
        by_file = (
            namesakes[best[0]] if len(best) == 1 and not _is_elsewhere(best[0], path) else None
        )
        by_id = self._by_id.get((call or "").casefold())
        if not (by_id or self._by_file):
            by_id = self._by_id.get(stem)
        return _merged(by_file, by_id) if by_id else by_file

    def _read(self, text: str) -> None:
        """Of a file that has only grown, the earlier rows are not parsed again."""
        known = self._text[: self._text.rfind("\n") + 1]
        n_known = known.count("\n")
        has_grown = 0 < self._n_head_lines <= n_known and text.startswith(known)
        head = "\n".join(text.split("\n", self._n_head_lines)[:-1]) if has_grown else ""
        blanks = "\n" * (n_known - self._n_head_lines + 1)  # so that lines keep their numbers
        if has_grown:
            self._text = text  # a faulty row is not tried again, or it would hold up all later ones
        try:
            table = find_table(
                head + blanks + text[len(known) :] if has_grown else text, _is_header
            )
            if table is None:
                raise ValueError("no header names the calls: it needs a `file` or a `call` column")
            header, self._n_head_lines, rows = table
            if not has_grown:
                self._by_id, self._by_file = {}, defaultdict(dict)
            self._add(header, rows)
            self._text = text
        except ValueError as error:
            raise ValueError(f"{self.path}, {error}") from None

    def _add(self, header: list[str], rows: Rows) -> None:
        names = list(map(_squeezed, header))
        files, ids, dates, times = (
            [at for at, name in enumerate(names) if kind.fullmatch(name)]
            for kind in (_FILE, _ID, _DATE, _TIME)
        )
        times = dates[:1] + times[:1]
        tags = [at for at in range(len(names)) if at not in (*files, *ids, *times)]
        starts = {number: _start([cells[at] for at in times]) for number, cells in rows.items()}
        self._order = self._order or find_order(starts.values())
        for number, cells in rows.items():
            try:
                began = parse_moment(starts[number], self._order) if starts[number] else None
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
            entry = Entry({header[at]: identifier(unless_blank(cells[at])) for at in tags}, began)
            for key in filter(None, (identifier(cells[at]).casefold() for at in ids)):
                self._by_id[key] = _merged(self._by_id.get(key), entry)
            for parts in filter(None, (_parts(cells[at]) for at in files)):
                namesakes = self._by_file[without_extension(parts[0])]
                namesakes[parts] = _merged(namesakes.get(parts), entry)


def _is_header(cells: list[str]) -> bool:
    names = [name for name in map(_squeezed, cells) if name]
    if len(names) < 2 or not any(_FILE.fullmatch(name) or _ID.fullmatch(name) for name in names):
        return False
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise csv.Error(f"two columns are named `{repeated}`; keep one")
    return True


def _squeezed(cell: str) -> str:
    return heading(cell).replace(" ", "")


def _start(cells: list[str]) -> str:
    """From a date and a time, either of which may hold both."""
    given = [cell for cell in cells if unless_blank(cell)]
    if len(given) == 2 and not _TIME_OF_DAY.fullmatch(given[1]):
        return max(given, key=len)
    return given[0] if given and ":" in given[0] else " ".join(given)


def _parts(name: str) -> tuple[str, ...]:
    """A path's or an address's parts, from its last."""
    name = unquote(name.partition("?")[0]) if "://" in name else name
    return tuple(
        part for part in re.split(r"[/\\]", name.casefold())[::-1] if part not in ("", ".")
    )


def _likeness(listed: tuple[str, ...], parts: tuple[str, ...]) -> tuple[int, bool]:
    """How many folders they share, from the last, and whether they have the same extension."""
    same = [a == b for a, b in zip(listed[1:], parts[1:], strict=False)]
    return [*same, False].index(False), listed[0] == parts[0]


def _is_elsewhere(listed: tuple[str, ...], path: PurePath) -> bool:
    """Whether the row is about a namesake in a folder next to this file's."""
    if len(listed) < 2 or listed[1] == path.parent.name.casefold():
        return False
    return listed[1] in _folders_beside(path.parent)


@lru_cache
def _folders_beside(folder: PurePath) -> set[str]:
    return {name.casefold() for _, names, _ in islice(os.walk(folder.parent), 1) for name in names}


def _merged(earlier: Entry | None, later: Entry) -> Entry:
    if earlier is None:
        return later
    given = {name: value for name, value in later.parameters.items() if value}
    return Entry(earlier.parameters | given, earlier.began or later.began)
