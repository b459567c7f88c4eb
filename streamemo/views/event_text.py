"""How events and emotions look to a person, wherever they are shown."""

from collections.abc import Sequence

from streamemo.calls.coverage import UNANALYSED, describe_unanalysed
from streamemo.events import UNCERTAIN, Alert, Event, Notice, StreamEnd, StreamStart, Utterance
from streamemo.text import clock, count, printable

# A letter that reads without colour, a terminal colour and a web colour.
_LOOKS = {
    "anger": ("A", "red", "#d1342f"),
    "boredom": ("B", "cyan", "#2a9d9f"),
    "disgust": ("D", "green", "#5b8c2a"),
    "fear": ("F", "magenta", "#9b4fc0"),
    "happiness": ("H", "yellow", "#e0a100"),
    "neutral": ("=", "default", "#a9b1ba"),
    "sadness": ("S", "blue", "#3572c6"),
    "surprise": ("U", "bright_cyan", "#ea7a2e"),
    UNCERTAIN: ("?", "bright_black", "#d8dce1"),
    UNANALYSED: ("x", "black on yellow", "#6b4a2b"),
}


def look(emotion: str) -> tuple[str, str, str]:
    """A corpus's own labels borrow a colour."""
    if emotion in _LOOKS:
        return _LOOKS[emotion]
    _, *colours = list(_LOOKS.values())[1 + sum(map(ord, emotion)) % 4]
    initial = emotion[:1].lower()
    return initial if initial.isascii() and initial.isalnum() else "*", colours[0], colours[1]


def verdict(utterance: Utterance) -> str:
    """`anger 87%` or `uncertain (anger 38%)`."""
    guess = f"{printable(utterance.best_guess)} {utterance.confidence:.0%}"
    return f"{UNCERTAIN} ({guess})" if utterance.emotion == UNCERTAIN else guess


def describe(event: Event) -> tuple[str, str]:
    """What happened, in one line that is safe for a terminal, and its style."""
    match event:
        case Utterance():
            return f"{clock(event.start)}  {verdict(event)}", look(event.emotion)[1]
        case Alert():
            text, style = f"ALERT  {event.text}", "bold red"
        case StreamStart():
            text, style = f"started, {event.codec} at {event.sample_rate} Hz", "dim"
            text += f"; it goes on from {event.continues}" if event.continues else ""
            text += f"; {event.note}" if event.note else ""
        case StreamEnd():
            parts = [f"{clock(event.speech_time)} of speech", count(event.alerts, "alert")]
            parts += [f"{count(event.lost_packets, 'packet')} lost"] * bool(event.lost_packets)
            if gap := describe_unanalysed(event.unanalysed_time or 0.0):
                parts.append(gap)
            text = f"ended ({event.reason}) after {clock(event.duration)}: {', '.join(parts)}"
            style = "yellow" if gap else "dim"
        case Notice():
            text, style = f"notice: {event.message}", "yellow"
    return printable(text), style


def time_of_day(event: Event) -> str:
    return event.time.astimezone().time().isoformat("seconds") if event.time else "--:--:--"


def who(event: Event) -> str:
    return printable(" ".join(filter(None, (event.node, event.stream))))


def timeline(
    utterances: Sequence[tuple[float, float, str]], start_s: float, cell_s: float, n_cells: int
) -> list[str | None]:
    """The emotion that fills most of each cell, from (start, end, emotion) spans."""
    cells: list[dict[str, float]] = [{} for _ in range(n_cells)]
    for begin_s, end_s, emotion in utterances:
        first, last = (begin_s - start_s) / cell_s, (end_s - start_s) / cell_s
        for index in range(max(int(first), 0), min(int(last) + 1, n_cells)):
            if (overlap := min(last, index + 1) - max(first, index)) > 0:
                cells[index][emotion] = cells[index].get(emotion, 0.0) + overlap
    return [max(cell, key=cell.__getitem__) if cell else None for cell in cells]
