"""Read one table of a rules file as people type it, and say where any mistake is."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamemo.errors import StreamemoError
from streamemo.tags import tag_key

Path = tuple[str, ...]  # the keys that lead to a value


class Mistake(Exception):
    def __init__(self, path: Path, message: str) -> None:
        self.path, self.message = path, message


class Table:
    """`what` is what it describes, such as "a rule"."""

    def __init__(self, path: Path, values: dict[str, Any], what: str, settings: Sequence[str]):
        self._path, self._values = path, values
        self.typed: dict[str, str] = {}  # each setting's key
        for key in values:
            if (setting := tag_key(key)) not in settings:
                alike = difflib.get_close_matches(setting, settings, 1)
                fix = alike[0] if alike else ", ".join(settings)
                raise Mistake((*path, key), f"{what} has no setting {key!r}: use {fix}")
            if self.typed.setdefault(setting, key) != key:
                raise Mistake((*path, key), f"{setting} is set twice")

    def read[T](self, setting: str, convert: Callable[[Any], T], default: T) -> T:
        try:
            return convert(self._values[self.typed[setting]]) if setting in self.typed else default
        except StreamemoError as error:
            raise Mistake((*self._path, self.typed[setting]), f"{setting}: {error}") from None


def as_text(value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise StreamemoError("it takes text, in double quotes")
    return value.strip()


def as_texts(value: Any) -> Iterator[str]:
    """One or several. A number stands for its digits, as an agent's does."""
    for each in value if isinstance(value, list) and value else [value]:
        yield as_text(str(each) if type(each) is int else each)


def number_within(lowest: float, highest: float) -> Callable[[Any], float]:
    def convert(value: Any) -> float:
        if type(value) not in (int, float) or not lowest <= value <= highest:
            raise StreamemoError(f"it takes a number from {lowest} to {highest}, with no quotes")
        return float(value)

    return convert
