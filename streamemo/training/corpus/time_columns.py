"""Find which part of its recording each row of a manifest labels, whatever the headings."""

import itertools
import re
from dataclasses import dataclass

# Where a manifest has several of a kind, the first here wins.
_EDGES = {
    "start": (
        "start",
        "begin",
        "beginning",
        "beg",
        "onset",
        "tmin",
        "xmin",
        "t0",
        "from",
        "in",
        "offset",
    ),
    "end": (
        "end",
        "stop",
        "finish",
        "fin",
        "tmax",
        "xmax",
        "t1",
        "until",
        "till",
        "to",
        "out",
        "offset",
    ),
    "duration": ("duration", "dur", "length", "len"),
}
_PHONE_PAIRS = (("from", "to"), ("in", "out"))  # a phone system's export has these too
_UNIT_S = {"ms|msecs?|millis|milliseconds?": 0.001, "mins?|minutes?": 60.0}
_UNIT_S["|s|secs?|seconds?|h*mmss"] = 1.0
_FILLER = "(?:time|timestamp|segment|seg|clip|utterance|utt|span|offset|position|at|in|t)*"
_HINTS = {"start": r"start|begin|onset", "end": r"(?<![a-z])(?:end|stop)"}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?0?\d)?)\s*s?", re.ASCII)
LONGEST_RECORDING_S = 86_400

Table = dict[str, list[str]]  # each column's cells by its heading; a blank cell is empty


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: list[str]
    unit_s: float

    def seconds(self, row: int) -> float | None:
        cell = self.cells[row]
        return _parse_time(cell) * (1 if ":" in cell else self.unit_s) if cell else None


class TimeColumns:
    """Raises ValueError where columns look like times, but do not say which times or in what."""

    def __init__(self, table: Table, paths: list[str]) -> None:
        unused = dict(table)
        for pair in _PHONE_PAIRS:
            if not all(any(map(_could_be_seconds, table.get(name, ["0"]))) for name in pair):
                unused = {name: cells for name, cells in unused.items() if name not in pair}
        self._start = _take(unused, "start")
        self._end = _take(unused, "end")
        self._duration = _take(unused, "duration") if self._start and not self._end else None
        missing = [] if self._start else ["start"]
        missing += [] if self._end or self._duration else ["end"]
        times = {
            name: values for name, cells in unused.items() if missing and (values := _times(cells))
        }
        unclear = [name for name in times for edge in missing if re.search(_HINTS[edge], name)]
        if self._start and missing:  # the numbers beside a start are likely its end
            unclear += [
                b for a, b in itertools.pairwise(table) if a == self._start.heading and b in times
            ]
        elif len(missing) == 2:
            pairs = itertools.pairwise(times)
            unclear += [
                name for a, b in pairs if _are_spans(times[a], times[b], paths) for name in (a, b)
            ]
        if unclear:
            raise ValueError(
                f"`{'` and `'.join(dict.fromkeys(unclear))}` may say where clips lie in their "
                "recordings: give those times in seconds, under `start` and `end`, or remove them"
            )

    def __getitem__(self, row: int) -> tuple[float, float | None]:
        """The start, and the end unless it is the recording's own."""
        start_s = (self._start and self._start.seconds(row)) or 0.0
        end_s = self._end.seconds(row) if self._end else None
        if self._duration and (duration_s := self._duration.seconds(row)) is not None:
            end_s = start_s + duration_s
        if end_s is not None and end_s <= start_s:
            raise ValueError(f"its end, {end_s:g} s, is not after its start")
        return start_s, end_s


def is_time_heading(heading: str) -> bool:
    return _names(heading, "|".join(_EDGES["start"] + _EDGES["end"]), "|".join(_UNIT_S))


def _names(heading: str, word: str, unit: str) -> bool:
    return bool(re.fullmatch(f"{_FILLER}(?:{word}){_FILLER}(?:{unit})", heading.replace(" ", "")))


def _take(table: Table, edge: str) -> _Column | None:
    for word, (unit, unit_s), heading in itertools.product(_EDGES[edge], _UNIT_S.items(), table):
        if _names(heading, word, unit):
            return _Column(heading, table.pop(heading), unit_s)
    return None


def _are_spans(starts: list[float], ends: list[float], paths: list[str]) -> bool:
    """Whether each pair rises, and both differ between the rows of some one recording."""
    n_paths = len(set(paths))
    both_differ = all(len(set(zip(paths, x, strict=False))) > n_paths for x in (starts, ends))
    return both_differ and all(start < end for start, end in zip(starts, ends, strict=False))


def _could_be_seconds(cell: str) -> bool:
    return any(seconds < LONGEST_RECORDING_S for seconds in _times([cell]))


def _times(cells: list[str]) -> list[float]:
    """Nothing, unless every cell that is filled in could be a time."""
    try:
        return [_parse_time(cell) for cell in cells if cell]
    except ValueError:
        return []


def _parse_time(text: str) -> float:
    """`75.5`, `75,5` or `1:15.5`."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{text!r} may be thousands or decimals: write seconds as 1234 or 1.234")
    match = _TIME.fullmatch(text.replace(",", "."))
    if not match:
        raise ValueError(f"{text!r} is not a time: write seconds, as in 75.5, or 1:15.5")
    return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3])
