"""Read a CSV file as spreadsheets save it and as people type it."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

from charset_normalizer import from_path

LARGEST_BYTES = 200_000_000
# Excel writes these. Sampling one character, and never rejecting it, leaves the choice to which of
# them decodes the file. Judged by their letters, accented names are taken for the wrong alphabet.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

Rows = dict[int, list[str]]  # by the number of the line


def read_text(path: Path, most_bytes: int = LARGEST_BYTES) -> str:
    """Its lines end in a newline alone. Raises ValueError with a message for the user."""
    try:
        if path.stat().st_size > most_bytes:
            raise ValueError(f"{path} is over {most_bytes / 10**6:g} MB, which is the limit")
        decoded = from_path(
            path, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS
        ).best()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    if decoded is None:
        raise ValueError(f"{path} is not text that can be read: save it as UTF-8")
    return io.StringIO(str(decoded), None).read()


def find_table(
    text: str,
    is_header: Callable[[list[str]], object],
    is_repeat: Callable[[list[str], list[str]], object],
    n_left_out: int = 0,
) -> tuple[list[str], int, Rows] | None:
    """The first line that is a header, its number, and each later line's cells.

    `is_repeat` takes a later line and the header, and finds where two files were joined.
    Raises ValueError, which names the line. Either function may raise csv.Error for that. Lines are
    numbered as if `n_left_out` came after the header.
    """
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next((cells for cells in reader if is_header(cells)), None)
            if header is None:
                continue
            number, rows = reader.line_num, {}
            for cells in reader:
                is_comment = cells and cells[0].startswith("#") and not "".join(cells[1:]).strip()
                if not "".join(cells).strip() or is_comment or is_repeat(cells, header):
                    continue
                if "".join(cells[len(header) :]).strip():
                    raise csv.Error(
                        f"more cells than headings; quote a cell that has {delimiter!r}"
                    )
                padding = [""] * (len(header) - len(cells))
                rows[reader.line_num + n_left_out] = [cell.strip() for cell in cells] + padding
            return header, number, rows
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num + n_left_out}: {error}") from None
    return None


def heading(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", cell.lower()))


def identifier(cell: str) -> str:
    """Spreadsheets may save the id 7 as 7.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(cell.split()))
