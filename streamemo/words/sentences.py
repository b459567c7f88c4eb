"""From a transcriber's text to sentences: drop what it invented, and say when each was spoken."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

from streamemo.transcript import Sentence

Span = tuple[float, float]

DROPPED = "…"
BRISK_CHARACTERS_PER_S, FASTEST_CHARACTERS_PER_S, SPARE_CHARACTERS = 20, 35, 20
DIGIT_CHARACTERS = 5  # a digit takes as long to say as so many letters
NEAR_S = 0.8  # a sentence that seems to end this near a pause ends there
_LOOP = re.compile(r"\b((?:\w++\W++){1,20}?)\1{3,}", re.IGNORECASE)
_SOUNDS = re.compile(r"\[[^]]*]|\([^)]*\)|[♪♫][^♪♫]*[♪♫]?")  # such as [Music], and lyrics
_END = re.compile(r"(?<=[.!?…])(?<!\b[DM][rs]\.)(?<!\bMrs\.)(?<!\b\w\.)\s+|(?<=[。！？])|\n")  # noqa: RUF001


def split(text: str) -> list[str]:
    return [" ".join(part.split()) for part in _END.split(text) if re.search(r"\w", part)]


def has_loop(text: str, speech_s: float) -> bool:
    """Angry callers repeat themselves too, but no faster than they can talk."""
    return len(text) > BRISK_CHARACTERS_PER_S * speech_s and bool(_LOOP.search(f"{text} "))


def believable(text: str, speech_s: float) -> str:
    """Whisper describes sounds, repeats itself without end, and can give more than was said."""
    text = _SOUNDS.sub(" ", text) + " "
    is_looping = has_loop(text, speech_s)
    while is_looping and (loop := _LOOP.search(text)):
        rest = text[loop.end() :]
        is_cut_repeat = _letters(loop[1]).startswith(_letters(rest))
        text = f"{text[: loop.start()]}{DROPPED} {'' if is_cut_repeat else rest}"
    is_too_long = len(text) > FASTEST_CHARACTERS_PER_S * speech_s + SPARE_CHARACTERS
    return "" if is_too_long else text.strip()


def timed(texts: Sequence[str], spans: Sequence[Span]) -> list[Sentence]:
    """Share the time of some utterances among their sentences, by how long each takes to say."""
    lengths = [len(t) + (DIGIT_CHARACTERS - 1) * sum(map(str.isdigit, t)) for t in texts]
    pauses = list(accumulate(end_s - start_s for start_s, end_s in spans))  # in speech so far
    borders = [0.0]
    for length in accumulate(lengths):
        border = pauses[-1] * length / sum(lengths)
        near = [
            pause for pause in pauses[:-1] if pause > borders[-1] and abs(pause - border) < NEAR_S
        ]
        nearest = min(near, key=lambda pause: abs(pause - border), default=border)
        borders.append(max(nearest, borders[-1]) if len(borders) < len(texts) else pauses[-1])

    def time_s(spoken_s: float, nudge_s: float) -> float:
        """The nudge says which side of a pause is meant."""
        place = min(bisect_left(pauses, spoken_s + nudge_s), len(spans) - 1)
        return round(max(spans[place][1] - (pauses[place] - spoken_s), spans[place][0]), 3)

    return [
        Sentence(min(time_s(start, 1e-6), time_s(end, -1e-6)), time_s(end, -1e-6), text)
        for text, (start, end) in zip(texts, pairwise(borders), strict=True)
    ]


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text).lower()
