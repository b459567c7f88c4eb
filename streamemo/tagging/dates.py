"""Read times as phone systems and spreadsheets write them. With no zone, they are local."""

import contextlib
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from streamemo.events import YEARS

_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d\d){1,2}(?!\d)")
_IN_NAME = re.compile(
    r"""(?P<gmt>GMT|UTC)?(?<!\d)(?P<day>20\d\d[-_.]?\d\d[-_.]?\d\d)(?:[-_T ]|\ at\ )?
    (?P<time>\d\d[-_.:]?\d\d[-_.:]?\d\d)(?!\d)(?:[-_ ]?(?P<half>[AP]M)(?![a-z]))?
    (?:(?P<utc>Z|[-_ ]?UTC)(?![a-z])|(?P<offset>(?:\+[01]\d|-0\d)(?:00|30))(?!\d))?""",
    re.X | re.I,
)
_TIME_OF_DAY = re.compile(
    r"(\d\d?)[:.h](\d\d)(?:[:.](\d\d(?:\.\d+)?))?(\s*[a-z+-].*)?|(\d\d)(\d\d)(\d\d)", re.I
)
# In hours. Others, such as IST and CST, stand for several zones unless one is this machine's own.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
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


def time_of_day(text: str) -> str | None:
    """As `10:15:00`, if that is all it holds. It may be `10.15`, `10h15` or a share of a day."""
    if re.fullmatch(r"0[.,]\d{3,}", text):
        return str(timedelta(seconds=round(float(text.replace(",", ".")) * 86_400) % 86_400))
    if not (match := _TIME_OF_DAY.fullmatch(text)) or re.fullmatch(r"\d+\.\d+\.\d{4}", text):
        return None
    hour, minute, second = match.group(5, 6, 7) if match[5] else match.group(1, 2, 3)
    return f"{hour}:{minute}:{second or '00'}{match[4] or ''}"


def parse_moment(text: str, order: DateOrder | None) -> datetime:
    """With no zone if it states none. Raises ValueError with a message for the user."""
    match = _YEAR_LAST.search(text)
    if match and match[2] == "-" and not re.search(r"\d{4}", match[0]):
        raise ValueError(f"{text!r} may have its year first or last: write the year in full")
    if match and order is None and int(match[1]) != int(match[3]):
        raise ValueError(f"{text!r} may have its day or its month first: add --date-order dmy|mdy")
    if match and order and int(match[3 if order is DateOrder.DMY else 1]) > 12:
        raise ValueError(f"{text!r} does not have its day and month in the order {order}")
    with contextlib.suppress(ValueError, OverflowError, OSError):
        moment = _parse(text, day_first=bool(match) and order is DateOrder.DMY)
        if moment.year in YEARS:
            return moment
    raise ValueError(f"{text!r} is not a date and time: write it as 2027-01-07 10:15:00+01:00")


def moment_in_name(name: str) -> datetime | None:
    """Recorders often put one there, such as 20270107-101500."""
    if not (match := _IN_NAME.search(name)):
        return None
    digits = re.sub(r"\D", "", match["day"] + match["time"])
    zone = "Z" if match["gmt"] or match["utc"] else match["offset"] or ""
    time_format = "%Y%m%d" + ("%I%M%S%p" if match["half"] else "%H%M%S") + "%z" * bool(zone)
    with contextlib.suppress(ValueError):
        moment = with_zone(datetime.strptime(digits + (match["half"] or "") + zone, time_format))
        if moment < datetime.now(UTC) + timedelta(days=1):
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


def _parse(text: str, day_first: bool) -> datetime:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet's count of days
        return _SPREADSHEET_DAY_0 + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    if re.fullmatch(r"1\d{9}(\.\d+)?|1\d{12}", text):  # Unix time, perhaps in milliseconds
        seconds = float(text)
        return datetime.fromtimestamp(seconds if seconds < 1e11 else seconds / 1000, UTC)
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil import parser

    day, _, rest = text.partition(" ")
    text = f"{day} {time_of_day(rest) or rest}"
    text = re.sub(r"(UTC|GMT) ?(?=[+-]\d)", "", text)  # dateutil would reverse the sign
    return parser.parse(text, default=datetime.min, dayfirst=day_first, tzinfos=_zone)


def _zone(name: str | None, offset_s: int | None) -> int | None:
    if not name or offset_s is not None or name in time.tzname:
        return offset_s
    if name not in _ZONES:
        raise ValueError(f"{name} may stand for several zones")
    return _ZONES[name] * 3600
