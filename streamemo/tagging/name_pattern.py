"""Read a call's start and its tags from the name of its file."""

import re
from datetime import UTC, datetime
from pathlib import PurePath
from string import Formatter

from streamemo.errors import SourceError
from streamemo.events import YEARS
from streamemo.tagging.dates import with_zone
from streamemo.tags import tag_key

BEGAN = "began"
MOST_FIELDS = 16
_DIRECTIVES = {
    **dict.fromkeys("mdHMSIy", r"\d\d?"),
    **dict.fromkeys("bBaAp", r"[^\W\d_]+"),
    **{"Y": r"\d{4}", "f": r"\d{1,6}", "j": r"\d{1,3}", "z": r"(?:Z|[+-]\d\d:?\d\d)"},
    "s": r"\d{9,10}",
}


class NamePattern:
    """Such as `{began:%Y%m%d-%H%M%S}_{agent}_{customer}`. Each `/` takes in one more folder, and
    `{}` stands for text that is not wanted."""

    def __init__(self, pattern: str) -> None:
        self.keys: list[str] = []
        self._formats: list[str] = []
        self._n_folders = pattern.count("/")
        try:
            self._pieces = self._compile(pattern)
        except ValueError as error:
            raise SourceError(f"--name-pattern {pattern!r}: {error}") from None

    def read(self, path: PurePath) -> tuple[dict[str, str], datetime | None] | None:
        """Its fields and its start, or None if it does not fit."""
        name = "/".join(path.parts[-1 - self._n_folders :])
        for text in (without_extension(name), name):
            if (values := self._split(text, 0, 0, set())) is not None:
                fields = list(zip(self.keys, values, strict=True))
                times = " ".join(value for key, value in fields if key == BEGAN)
                try:
                    began = self._began(times) if self._formats else None
                except ValueError:
                    return None
                return {key: value for key, value in fields if key not in ("", BEGAN)}, began
        return None

    def _compile(self, pattern: str) -> list[tuple[re.Pattern[str] | None, bool]]:
        """For each piece: what it must match, or None for any text, and whether it is a field."""
        pieces: list[tuple[re.Pattern[str] | None, bool]] = []
        for literal, name, time_format, _ in Formatter().parse(pattern):
            if literal:
                pieces.append((re.compile(re.escape(literal), re.I), False))
            if name is None:
                continue
            self.keys.append(key := tag_key(name))
            if (key == BEGAN) != bool(time_format):
                raise ValueError("{began} takes a format, as in {began:%Y%m%d}, and no tag does")
            if not time_format and pieces[-1:] == [(None, True)]:
                raise ValueError("two tags need something between them")
            self._formats += [time_format] if time_format else []
            pieces.append((_time_pattern(time_format) if time_format else None, True))
        if not 0 < len(self.keys) <= MOST_FIELDS:
            raise ValueError(f"it needs from 1 to {MOST_FIELDS} fields, such as {{agent}}")
        used = re.findall("%(.)", "".join(self._formats))
        has_day = {*"Yy"} & {*used} and ("j" in used or ("d" in used and {*"mbB"} & {*used}))
        if self._formats and (len(set(used)) < len(used) or not (has_day or used == ["s"])):
            raise ValueError("{began} needs a year, a month and a day, once each, or %s alone")
        return pieces

    def _split(self, text: str, at: int, n: int, failed: set[tuple[int, int]]) -> list[str] | None:
        """The fields from piece `n` on, each as short as it can be. A regular expression for the
        whole name could take exponential time to find that it does not fit."""
        if n == len(self._pieces):
            return [] if at == len(text) else None
        pattern, is_field = self._pieces[n]
        if pattern is None:
            ends = list(range(at, f"{text}/".index("/", at) + 1))
        else:
            ends = [match.end()] if (match := pattern.match(text, at)) else []
        for end in ends:
            if (end, n) not in failed:
                if (rest := self._split(text, end, n + 1, failed)) is not None:
                    return [text[at:end]] * is_field + rest
                failed.add((end, n))
        return None

    def _began(self, text: str) -> datetime:
        time_format = " ".join(self._formats)
        if time_format == "%s":
            return datetime.fromtimestamp(int(text), UTC)
        moment = datetime.strptime(text, time_format)
        if moment.year not in YEARS:
            raise ValueError(text)
        return with_zone(moment)


def without_extension(name: str) -> str:
    """`a.wav.gz` is `a`. The end of Asterisk's id `1700000000.42` is no extension."""
    return re.sub(r"\.(?=\d*[a-z])[a-z\d]{1,6}(\.gz)?$", "", name, count=1, flags=re.I)


def _time_pattern(time_format: str) -> re.Pattern[str]:
    def convert(match: re.Match[str]) -> str:
        if match[1] is None:
            return re.escape(match[0])
        if match[1] not in _DIRECTIVES:
            raise ValueError(f"{match[0]} is not one of %{' %'.join(sorted(_DIRECTIVES))}")
        return _DIRECTIVES[match[1]]

    return re.compile(re.sub(r"%(.?)|[^%]+", convert, time_format), re.I)
