"""Read a CSV manifest, as spreadsheets save it and as people type it."""

import csv
from dataclasses import replace
from pathlib import Path

from streamemo.errors import CorpusError
from streamemo.labels import canonical_label
from streamemo.spreadsheet import Rows, find_table, heading, identifier, read_text
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.time_columns import TimeColumns, is_time_heading

_HEADINGS = {
    "path": ("path", "file", "filename", "file name", "filepath", "file path"),
    "emotion": ("emotion", "label"),
    "speaker": ("speaker", "speaker id"),
    "fold": ("fold",),
}
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


def read_manifest(path: Path) -> list[Clip]:
    header, rows = _read_table(path)
    columns, folder, clips = _columns(header), path.resolve().parent, []
    others = {
        name: [_unless_blank(cells[at]) for cells in rows.values()]
        for at, name in enumerate(map(heading, header))
        if at not in columns.values()
    }
    try:
        spans = TimeColumns(others, [cells[columns["path"]] for cells in rows.values()])
    except ValueError as error:
        raise CorpusError(f"{path}: {error}") from None
    for row, (number, cells) in enumerate(rows.items()):
        try:
            clips.append(_clip({n: cells[at] for n, at in columns.items()}, *spans[row], folder))
        except ValueError as error:
            raise CorpusError(f"{path}, line {number}: {error}") from None
    spelling: dict[str, str] = {}  # `Anna` and `anna` must not land in different folds
    return [replace(c, speaker=spelling.setdefault(c.speaker.lower(), c.speaker)) for c in clips]


def _read_table(path: Path) -> tuple[list[str], Rows]:
    try:
        text = read_text(path)
    except ValueError as error:
        raise CorpusError(str(error)) from error
    try:
        table = find_table(text, _columns, lambda cells, _: _columns(cells))
    except ValueError as error:
        raise CorpusError(f"{path}, {error}") from None
    if table is None:
        raise CorpusError(f"{path} has no header line with the columns `path` and `emotion`")
    header, _, rows = table
    return header, rows


def _columns(cells: list[str]) -> dict[str, int]:
    """Where each known column is, if these cells are a header."""
    names = list(map(heading, cells))
    columns = {
        column: names.index(name)
        for column, headings in _HEADINGS.items()
        for name in reversed(headings)
        if name in names
    }
    if "path" not in columns or "emotion" not in columns:
        return {}
    for at, name in enumerate(names):
        if names.count(name) > 1 and (at in columns.values() or is_time_heading(name)):
            raise csv.Error(f"two columns are named `{name}`; keep one")
    return columns


def _unless_blank(cell: str) -> str:
    return "" if cell.lower() in _BLANKS else cell


def _clip(row: dict[str, str], start_s: float, end_s: float | None, folder: Path) -> Clip:
    if not row["path"] or "\0" in row["path"]:
        raise ValueError("it has no path")
    given = {name: _unless_blank(text) for name, text in row.items()}
    return Clip(
        (folder / row["path"].replace("\\", "/")).resolve(),
        canonical_label(given.get("emotion", "")),
        identifier(given.get("speaker", "")),
        str(folder),
        start_s,
        end_s,
        identifier(given.get("fold", "")).lower(),
    )
