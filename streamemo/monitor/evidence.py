"""The utterances behind a score, and how an alert describes them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from streamemo.text import clock, count

if TYPE_CHECKING:  # it loads NumPy, which `import streamemo` must not
    from streamemo.monitor.tone import Tone

RELEASE = 0.25  # an episode is over once the score has fallen to this


@dataclass(frozen=True, slots=True)
class Evidence:
    """One utterance that raised a score."""

    start_s: float
    end_s: float
    amount: float
    emotion: str  # the likeliest of those watched for
    is_named: bool  # whether its event gives it that emotion


class Score(Protocol):
    """A caller's running score, at which 1 alerts. Its times go on across the caller's streams."""

    name: str
    evidence: list[Evidence]  # that still counts, oldest first

    def take_threshold(self, other: Score) -> bool:
        """Go on with its threshold, if it counts the same evidence. Returns whether it does."""

    def at(self, now_s: float) -> float:
        """The score at a time after the last utterance."""

    def add(self, tone: Tone, start_s: float, end_s: float) -> float:
        """The score at the end of this utterance."""


def leading_emotion(evidence: Sequence[Evidence]) -> str:
    totals: dict[str, float] = {}
    for piece in evidence:
        totals[piece.emotion] = totals.get(piece.emotion, 0.0) + piece.amount
    return max(totals, key=totals.__getitem__)


def describe(evidence: Sequence[Evidence], offset_s: float) -> str:
    """By the utterances' own emotions and times, so that it agrees with the log.

    `offset_s` is when the present stream began.
    """
    named = Counter(piece.emotion for piece in evidence if piece.is_named)
    parts = [f"{emotion} in {count(n, 'utterance')}" for emotion, n in named.most_common()]
    if n_others := len(evidence) - named.total():
        others = f"{n_others} more" if parts else count(n_others, "utterance")
        parts.append(f"signs of {leading_emotion(evidence)} in {others}")
    start_s, end_s = evidence[0].start_s - offset_s, evidence[-1].end_s - offset_s
    start = clock(start_s) if start_s >= 0 else "before the call was interrupted"
    return f"{' and '.join(parts)}, from {start} to {clock(end_s)}"
