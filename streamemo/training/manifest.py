"""Read a CSV manifest, as spreadsheets save it and as people type it."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path

from streamemo.errors import CorpusError
from streamemo.labels import canonical_label
from streamemo.training.clips import Clip

LARGEST_BYTES = 200_000_000
_HEADINGS = {
    "path": ("path", "file", "filename", "file name", "filepath", "file path"),
    "emotion": ("emotion", "label"),
    "speaker": ("speaker", "speaker id"),
    "start": ("start", "start s", "start time"),
    "end": ("end", "end s", "end time"),
    "fold": ("fold",),
}
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?0?\d)?)\s*s?", re.ASCII)


def read_manifest(path: Path) -> list[Clip]:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise CorpusError(f"{path} is over {LARGEST_BYTES // 10**6} MB: it is not a manifest")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CorpusError(f"{path} is not UTF-8 text: save the manifest as CSV UTF-8") from None
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}") from error
    folder = path.resolve().parent
    clips = []
    for number, row in _rows(path, text):
        try:
            clips.append(_clip(row, folder))
        except ValueError as error:
            raise CorpusError(f"{path}, line {number}: {error}") from None
    spelling: dict[str, str] = {}  # `Anna` and `anna` must not land in different folds
    return [replace(c, speaker=spelling.setdefault(c.speaker.lower(), c.speaker)) for c in clips]


def _rows(path: Path, text: str) -> list[tuple[int, dict[str, str]]]:
    """Each line's number and cells. The header is the first line that names both needed columns."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next((cells for cells in reader if _columns(cells)), None)
            if header is None:
                continue
            columns, rows = _columns(header), []
            for cells in reader:
                is_comment = cells and cells[0].startswith("#") and not "".join(cells[1:]).strip()
                if not "".join(cells).strip() or is_comment or _columns(cells):
                    continue
                if "".join(cells[len(header) :]).strip():
                    raise csv.Error(
                        f"more cells than headings; quote a cell that has {delimiter!r}"
                    )
                cells += [""] * len(header)
                rows.append((reader.line_num, {n: cells[at].strip() for n, at in columns.items()}))
            return rows
        except csv.Error as error:
            raise CorpusError(f"{path}, line {reader.line_num}: {error}") from None
    raise CorpusError(f"{path} has no header line with the columns `path` and `emotion`")


def _columns(cells: list[str]) -> dict[str, int]:
    """Where each known column is, if these cells are a header."""
    names = [" ".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]
    columns = {
        column: names.index(heading)
        for column, headings in _HEADINGS.items()
        for heading in reversed(headings)
        if heading in names
    }
    if "path" not in columns or "emotion" not in columns:
        return {}
    for at in columns.values():
        if names.count(names[at]) > 1:
            raise csv.Error(f"two columns are named `{names[at]}`; keep one")
    return columns


def _clip(row: dict[str, str], folder: Path) -> Clip:
    if not row["path"] or "\0" in row["path"]:
        raise ValueError("it has no path")
    given = {name: text for name, text in row.items() if text.lower() not in _BLANKS}
    start_s = _seconds(given["start"]) if "start" in given else 0.0
    end_s = _seconds(given["end"]) if "end" in given else None
    if end_s is not None and end_s <= start_s:
        raise ValueError(f"its end, {row['end']}, is not after its start")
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


def _seconds(text: str) -> float:
    """`75.5`, `75,5` or `1:15.5`."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{text!r} may be thousands or decimals: write seconds as 1234 or 1.234")
    match = _TIME.fullmatch(text.replace(",", "."))
    if not match:
        raise ValueError(f"{text!r} is not a time: write seconds, as in 75.5, or 1:15.5")
    return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3])
