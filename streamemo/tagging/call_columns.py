"""What each column of a call list holds, and what one of its rows says."""

import csv
import re
from dataclasses import dataclass
from datetime import UTC, datetime, time

from streamemo.spreadsheet import heading
from streamemo.tagging.dates import DateOrder, parse_moment, time_of_day, with_zone
from streamemo.tags import tag_key

# Headings are compared without their spaces.
_FILE = re.compile(r"path|(call)?(file|(recording|audio)(file)?)(name|path|url)?")
_ID = re.compile(
    r"call|(call)?(sid|uuid)|(call|unique|conversation|contact|interaction)id|userfield"
)
_TIMES = [  # the surest first: a `call time` may be its length
    re.compile(f"(?:{names})(utc|gmt)?")
    for names in (
        "began|(call)?start(ed(at)?|stamp|date|time|datetime)?",
        "(call)?date(time)?|timestamp",
        "time",
        "calltime",
    )
]
_BLANKS = ("n/a", "#n/a", "null", "-")
_UNANSWERED = ("no answer", "no-answer", "unanswered", "busy", "failed", "congestion")


@dataclass(frozen=True, slots=True)
class Entry:
    parameters: dict[str, str]
    began: datetime | None
    has_time: bool = True  # and not only a date
    was_answered: bool = True

    def followed_by(self, later: Entry) -> Entry:
        """A queue's call has a row for each phone that rang. The one that answered counts most."""
        under, over = (later, self) if self.was_answered > later.was_answered else (self, later)
        given = {name: value for name, value in over.parameters.items() if value}
        dated = self if self.began else later
        return Entry(under.parameters | given, dated.began, dated.has_time, over.was_answered)


def is_header(cells: list[str]) -> bool:
    """A title such as `Report type:,Recording` is not."""
    names = [name for name in map(_squeezed, cells) if name]
    has_key = any(_FILE.fullmatch(name) or _ID.fullmatch(name) or name == "id" for name in names)
    if len(names) < 2 or not has_key or cells[0].strip().endswith(":"):
        return False
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise csv.Error(f"two columns are named `{repeated}`; keep one")
    return True


def repeats_header(cells: list[str], header: list[str]) -> bool:
    """`is_header` would take a row for one if a tag's value were `call` or `recording`."""
    return all(heading(a) == heading(b) for a, b in zip(cells, header, strict=False))


class Columns:
    """Its lists hold places in a row."""

    def __init__(self, header: list[str]) -> None:
        self._header, self._names = header, list(map(_squeezed, header))
        self.files, self.ids = self._like(_FILE), self._like(_ID)
        if not (self.files or self.ids):  # beside those, it is more likely to number the rows
            self.ids = [self._names.index("id")]
        self.times = [at for kind in _TIMES for at in self._like(kind)]
        named = [at for at in self.times if "date" in self._names[at]]
        self.dates = named or self.times  # a time such as 10.15.00 could pass for a date
        self._tags = [
            at for at in range(len(header)) if at not in self.files + self.ids + self.times
        ]
        self._statuses = self._like(re.compile("disposition|(call)?status"))

    def entry(self, cells: list[str], order: DateOrder | None) -> Entry:
        """Raises ValueError if its time cannot be read."""
        parameters = {self._header[at]: _value(cells[at]) for at in self._tags}
        was_answered = not any(cells[at].lower() in _UNANSWERED for at in self._statuses)
        return Entry(parameters, *self._began(cells, order), was_answered)

    def _began(self, cells: list[str], order: DateOrder | None) -> tuple[datetime | None, bool]:
        """From a date and a time, either of which may hold both."""
        given = {at: cells[at] for at in self.times if _value(cells[at])}
        if not given:
            return None, False
        clocks = {at: clock for at, cell in given.items() if (clock := time_of_day(cell))}
        if len(clocks) == len(given):  # such as 07.01.27, which is a date after all
            del clocks[next((at for at in clocks if "date" in self._names[at]), min(clocks))]
        # All are parsed, or a time that is not understood would go unseen.
        dates = {at: parse_moment(cell, order) for at, cell in given.items() if at not in clocks}
        at = max(dates, key=lambda at: ":" in given[at])
        moment = dates[at]
        has_time = moment.time() != time.min or ":" in given[at]
        if clocks and moment.time() == time.min:
            at, clock = next(iter(clocks.items()))
            moment, has_time = parse_moment(f"{moment.date()} {clock}", order), True
        if self._names[at].endswith(("utc", "gmt")) and not moment.tzinfo:
            moment = moment.replace(tzinfo=UTC)
        return with_zone(moment), has_time

    def _like(self, kind: re.Pattern[str]) -> list[int]:
        return [at for at, name in enumerate(self._names) if kind.fullmatch(name)]


def _squeezed(cell: str) -> str:
    return tag_key(cell).replace("_", "")


def _value(cell: str) -> str:
    """Spreadsheets may save the id 7 as 7.0."""
    return "" if cell.lower() in _BLANKS else re.sub(r"^(\d+)[.,]0$", r"\1", cell)
