"""What a caller's cues add to the running score. Times are those of the score."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamemo.text import clock
from streamemo.transcript import describe_cue

USUAL_WEIGHT = 0.5  # so two cues alert, and so does one with half the anger that would
COUNTED_S = 180.0
ALERTED_S = 45.0  # once it is part of an alert, so that the alert can end
# Somebody who is closing an account in all calmness has to say so several times.
COUNTED_ONCE = ("cancel",)
MOST_DESCRIBED = 4

CueWeights = Mapping[str, float]  # by kind, where it is not the usual weight


@dataclass(slots=True)
class CountedCue:
    kind: str
    weight: float
    start_s: float
    at_s: float
    until_s: float


class CueScore:
    """Cues may come late, and in any order."""

    def __init__(self) -> None:
        self._cues: list[CountedCue] = []

    def add(self, kind: str, weight: float, start_s: float, at_s: float) -> float:
        """Returns what it adds to the score."""
        before = self.at(at_s)
        self._cues = [cue for cue in self._cues if cue.until_s > at_s - COUNTED_S]
        self._cues.append(CountedCue(kind, weight, start_s, at_s, at_s + COUNTED_S))
        self._cues.sort(key=lambda cue: cue.at_s)
        return round(max(self.at(at_s) - before, 0.0), 6)

    def counted(self, now_s: float) -> list[CountedCue]:
        """Oldest first."""
        cues = [cue for cue in self._cues if cue.at_s <= now_s < cue.until_s]
        latest = {cue.kind: cue for cue in cues}
        return [cue for cue in cues if cue.kind not in COUNTED_ONCE or cue is latest[cue.kind]]

    def at(self, now_s: float) -> float:
        return round(sum(cue.weight for cue in self.counted(now_s)), 6) if self._cues else 0.0

    def mark_alerted(self, now_s: float) -> None:
        for cue in self._cues:
            cue.until_s = min(cue.until_s, max(cue.at_s, now_s) + ALERTED_S)


def describe_cues(cues: list[CountedCue], offset_s: float) -> list[str]:
    """`offset_s` is when the present stream began."""
    return [
        describe_cue(cue.kind)
        + (f" at {clock(cue.at_s - offset_s)}" if cue.at_s >= offset_s else " earlier in the call")
        for cue in cues[-MOST_DESCRIBED:]
    ]
