"""Read a CSV manifest, as spreadsheets save it and as people type it."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path

from charset_normalizer import from_path

from streamemo.errors import CorpusError
from streamemo.labels import canonical_label
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.time_columns import TimeColumns, is_time_heading

LARGEST_BYTES = 200_000_000
_HEADINGS = {
    "path": ("path", "file", "filename", "file name", "filepath", "file path"),
    "emotion": ("emotion", "label"),
    "speaker": ("speaker", "speaker id"),
    "fold": ("fold",),
}
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
# Excel writes these. Sampling one character leaves the choice to which of them decodes the file;
# judged by their letters, a few accented names are taken for the wrong alphabet.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_manifest(path: Path) -> list[Clip]:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise CorpusError(f"{path} is over {LARGEST_BYTES // 10**6} MB: it is not a manifest")
        decoded = from_path(path, steps=1, chunk_size=1, cp_isolation=_ENCODINGS).best()
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}") from error
    if decoded is None:
        raise CorpusError(f"{path} is not text that can be read: save the manifest as CSV UTF-8")
    header, rows = _rows(path, str(decoded))
    columns, folder, clips = _columns(header), path.resolve().parent, []
    others = {
        name: [_unless_blank(cells[at]) for cells in rows.values()]
        for at, name in enumerate(map(_heading, header))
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


def _rows(path: Path, text: str) -> tuple[list[str], dict[int, list[str]]]:
    """The header, which is the first line that names both needed columns, and each later line's
    cells by its number."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next((cells for cells in reader if _columns(cells)), None)
            if header is None:
                continue
            rows = {}
            for cells in reader:
                is_comment = cells and cells[0].startswith("#") and not "".join(cells[1:]).strip()
                if not "".join(cells).strip() or is_comment or _columns(cells):
                    continue
                if "".join(cells[len(header) :]).strip():
                    raise csv.Error(
                        f"more cells than headings; quote a cell that has {delimiter!r}"
                    )
                rows[reader.line_num] = [c.strip() for c in cells] + [""] * (
                    len(header) - len(cells)
                )
            return header, rows
        except csv.Error as error:
            raise CorpusError(f"{path}, line {reader.line_num}: {error}") from None
    raise CorpusError(f"{path} has no header line with the columns `path` and `emotion`")


def _columns(cells: list[str]) -> dict[str, int]:
    """Where each known column is, if these cells are a header."""
    names = list(map(_heading, cells))
    columns = {
        column: names.index(heading)
        for column, headings in _HEADINGS.items()
        for heading in reversed(headings)
        if heading in names
    }
    if "path" not in columns or "emotion" not in columns:
        return {}
    for at, name in enumerate(names):
        if names.count(name) > 1 and (at in columns.values() or is_time_heading(name)):
            raise csv.Error(f"two columns are named `{name}`; keep one")
    return columns


def _heading(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", cell.lower()))


def _unless_blank(cell: str) -> str:
    return "" if cell.lower() in _BLANKS else cell


def _clip(row: dict[str, str], start_s: float, end_s: float | None, folder: Path) -> Clip:
    if not row["path"] or "\0" in row["path"]:
        raise ValueError("it has no path")
    given = {name: _unless_blank(text) for name, text in row.items()}
    return Clip(
        (folder / row["path"].replace("\\", "/")).resolve(),
        canonical_label(given.get("emotion", "")),
        _name(given.get("speaker", "")),
        str(folder),
        start_s,
        end_s,
        _name(given.get("fold", "")).lower(),
    )


def _name(text: str) -> str:
    """Spreadsheets may save the id 7 as 7.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(text.split()))
