"""How an emotion is drawn, and which emotion each cell of a timeline shows."""

from collections.abc import Iterable
from typing import NamedTuple

from streamemo.calls.unanalysed_time import UNANALYSED, Span
from streamemo.events import UNCERTAIN


class Style(NamedTuple):
    letter: str  # so that it reads without colour
    terminal: str
    web: str


_STYLES = {
    "anger": Style("A", "red", "#d1342f"),
    "boredom": Style("B", "cyan", "#2a9d9f"),
    "disgust": Style("D", "green", "#5b8c2a"),
    "fear": Style("F", "magenta", "#9b4fc0"),
    "happiness": Style("H", "yellow", "#e0a100"),
    "neutral": Style("=", "default", "#a9b1ba"),
    "sadness": Style("S", "blue", "#3572c6"),
    "surprise": Style("U", "bright_cyan", "#ea7a2e"),
    UNCERTAIN: Style("?", "bright_black", "#d8dce1"),
    UNANALYSED: Style("x", "black on yellow", "#6b4a2b"),
}


def style_of(emotion: str) -> Style:
    """A corpus's own labels borrow a colour."""
    if emotion in _STYLES:
        return _STYLES[emotion]
    borrowed, initial = list(_STYLES.values())[1 + sum(map(ord, emotion)) % 4], emotion[:1].lower()
    return borrowed._replace(letter=initial if initial.isascii() and initial.isalnum() else "*")


def timeline(
    spans: Iterable[Span], start_s: float, cell_s: float, n_cells: int
) -> list[str | None]:
    """The emotion that fills most of each cell."""
    cells: list[dict[str, float]] = [{} for _ in range(n_cells)]
    for begin_s, end_s, emotion in spans:
        first, last = (begin_s - start_s) / cell_s, (end_s - start_s) / cell_s
        for index in range(max(int(first), 0), min(int(last) + 1, n_cells)):
            if (overlap := min(last, index + 1) - max(first, index)) > 0:
                cells[index][emotion] = cells[index].get(emotion, 0.0) + overlap
    return [max(cell, key=cell.__getitem__) if cell else None for cell in cells]
