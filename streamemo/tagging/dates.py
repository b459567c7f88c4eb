"""Read times as phone systems and spreadsheets write them. With no zone, they are local."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from streamemo.events import YEARS

_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d\d){1,2}(?!\d)")
_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T ]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?!\d)(Z\b)?"
)
_SPREADSHEET_DAY_0 = datetime(1899, 12, 30)


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


def find_order(texts: Iterable[str]) -> DateOrder | None:
    """Of dates such as 07/01/2027, if one of them shows it. With dots, the day comes first."""
    for match in filter(None, map(_YEAR_LAST.search, texts)):
        if match[2] == "." or int(match[1]) > 12:
            return DateOrder.DMY
        if int(match[3]) > 12:
            return DateOrder.MDY
    return None


def parse_moment(text: str, order: DateOrder | None) -> datetime:
    """Raises ValueError with a message for the user."""
    match = _YEAR_LAST.search(text)
    if match and order is None and int(match[1]) != int(match[3]):
        raise ValueError(f"{text!r} may have its day or its month first: add --date-order dmy|mdy")
    if match and order and int(match[3 if order is DateOrder.DMY else 1]) > 12:
        raise ValueError(f"{text!r} does not have its day and month in the order {order}")
    with contextlib.suppress(ValueError, OverflowError, OSError):
        moment = _parse(text, day_first=bool(match) and order is DateOrder.DMY)
        if moment.year in YEARS:
            return with_zone(moment)
    raise ValueError(f"{text!r} is not a date and time: write it as 2027-01-07 10:15:00+01:00")


def moment_in_name(name: str) -> datetime | None:
    """Recorders often put one there, such as 20270107-101500."""
    if match := _IN_NAME.search(name):
        with contextlib.suppress(ValueError):
            moment = datetime.strptime("".join(match.groups()[:6]), "%Y%m%d%H%M%S")
            if (
                moment := with_zone(moment.replace(tzinfo=UTC if match[7] else None))
            ) < _tomorrow():
                return moment
    return None


def from_timestamp(seconds: float) -> datetime | None:
    """None for the time of a clock that was never set."""
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if (moment := datetime.fromtimestamp(round(seconds, 3), UTC)).year in YEARS:
            return moment
    return None


def with_zone(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.astimezone()


def _tomorrow() -> datetime:
    return datetime.now(UTC) + timedelta(days=1)


def _parse(text: str, day_first: bool) -> datetime:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet's count of days
        return _SPREADSHEET_DAY_0 + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    if re.fullmatch(r"1\d{9}(\.\d+)?|1\d{12}", text):  # Unix time, perhaps in milliseconds
        seconds = float(text)
        return datetime.fromtimestamp(seconds if seconds < 1e11 else seconds / 1000, UTC)
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil import parser

    text = re.sub(r"(UTC|GMT) ?(?=[+-]\d)", "", text)  # dateutil would reverse the sign
    return parser.parse(text, default=datetime.min, dayfirst=day_first, tzinfos=_zone)


def _zone(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:
        raise ValueError(f"{name} may stand for several zones")
    return offset_s
