"""A phone system's CSV export: a row of tags for each call, found by its file or by its id."""

import os
import re
import threading
from collections import defaultdict
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from urllib.parse import unquote

from streamemo.errors import SourceError
from streamemo.spreadsheet import Rows, find_table, identifier, read_text
from streamemo.tagging.call_columns import Columns, Entry, is_header, repeats_header
from streamemo.tagging.dates import DateOrder, find_order
from streamemo.tagging.name_pattern import without_extension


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
        """A file that is not listed may be named for its call's id."""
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
        by_id = by_id or (None if namesakes else self._by_id.get(stem))
        return _merged(by_file, by_id) if by_id else by_file

    def _read(self, text: str) -> None:
        """Of a file that has only grown, each new line is read by itself, so that a faulty one
        costs no others."""
        known = self._text[: self._text.rfind("\n") + 1]
        n_known, faults = known.count("\n"), []
        if 0 < self._n_head_lines <= n_known and text.startswith(known):
            head = "\n".join(text.split("\n", self._n_head_lines)[:-1])
            for n_before, line in enumerate(text[len(known) :].split("\n"), n_known):
                try:
                    self._add(*self._parse(f"{head}\n{line}", n_before - self._n_head_lines))
                except ValueError as error:
                    faults.append(error)
        else:
            try:
                header, rows = self._parse(text)
                self._by_id, self._by_file = {}, defaultdict(dict)
                self._add(header, rows)
            except ValueError as error:
                faults, text = [error], ""
        self._text = text
        if faults:
            more = f" (and {len(faults) - 1:,} more)" * (len(faults) > 1)
            raise ValueError(f"{self.path}, {faults[0]}{more}")

    def _parse(self, text: str, n_left_out: int = 0) -> tuple[list[str], Rows]:
        table = find_table(text, is_header, repeats_header, n_left_out)
        if table is None:
            raise ValueError("no header names the calls: it needs a `file` or a `call` column")
        header, self._n_head_lines, rows = table
        if text.count('"') % 2 and text[text.rfind('"') - 1] in ",;\t|\n":
            number = text.count("\n", 0, text.rfind('"')) + 1 + n_left_out
            raise ValueError(f"line {number}: a quote is not closed")
        return header, {n: cells for n, cells in rows.items() if not _is_total(cells)}

    def _add(self, header: list[str], rows: Rows) -> None:
        columns = Columns(header)
        times = (cells[at] for cells in rows.values() for at in columns.dates)
        self._order = self._order or find_order(times)
        for number, cells in rows.items():
            try:
                entry = columns.entry(cells, self._order)
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
            ids = [cells[at].casefold() for at in columns.ids]
            for key in filter(None, {*ids, *map(identifier, ids)}):
                self._by_id[key] = _merged(self._by_id.get(key), entry)
            for parts in filter(None, (_parts(cells[at]) for at in columns.files)):
                namesakes = self._by_file[without_extension(parts[0])]
                namesakes[parts] = _merged(namesakes.get(parts), entry)


def _is_total(cells: list[str]) -> bool:
    return cells[0].lower().rstrip(":") in ("total", "totals", "grand total", "sum")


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
    return earlier.followed_by(later) if earlier else later
