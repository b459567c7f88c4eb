"""Pack one caller's utterances into passages, since each transcription has a fixed cost.

Calls never share a passage: words could then be put in another caller's mouth.
"""

import msgspec
import numpy as np

from streamemo.arrays import Floats
from streamemo.audio.codecs import decode_pcm
from streamemo.events import ANGER, Utterance

LONGEST_WAIT_S = 10.0  # from the start of a passage's first utterance
PAUSE_S = 0.7  # after this much, a sentence is likely to be over
RISING_ANGER = 0.3  # a probability
SHORTEST_CUT_S = 5.0
KEPT_PAUSE_S = 0.15
PEAK = 16_000


class Passage(msgspec.Struct, array_like=True, gc=False):
    spans: list[tuple[float, float]]  # of its utterances, on the stream's timeline
    pcm: bytes  # 16-bit, with the pauses shortened
    sample_rate: int
    concern: float  # from 0 to 1, how worrying the call was

    @property
    def start_s(self) -> float:
        return self.spans[0][0]

    @property
    def speech_s(self) -> float:
        return sum(end_s - start_s for start_s, end_s in self.spans)

    @property
    def samples(self) -> Floats:
        return decode_pcm(self.pcm, "s16le")


class Packer:
    """It keeps no clock: its times are on the stream's timeline.

    A passage ends at the first pause if the packer `is_eager`, or if the caller's tone is rising.
    """

    def __init__(self, sample_rate: int) -> None:
        self.is_eager = False
        self._rate = sample_rate
        self._held: list[tuple[Utterance, Floats]] = []

    @property
    def held_from_s(self) -> float | None:
        return self._held[0][0].start if self._held else None

    @property
    def held_s(self) -> float:
        return sum(utterance.end - utterance.start for utterance, _ in self._held)

    def add(self, utterance: Utterance, samples: Floats) -> None:
        self._held.append((utterance, samples))

    def due(self, now_s: float, quiet_until_s: float) -> list[Passage]:
        """No utterance that is still to come began before `quiet_until_s`."""
        passages = []
        while self._held:
            first, last = self._held[0][0], self._held[-1][0]
            is_urgent = self.is_eager or last.chance_of((ANGER,)) >= RISING_ANGER
            if now_s >= (deadline_s := first.start + LONGEST_WAIT_S):
                passages.append(self._take(self._best_cut(min(quiet_until_s, deadline_s - 0.2))))
            elif is_urgent and quiet_until_s - last.end >= PAUSE_S:
                passages += self.flush()
            else:
                break
        return passages

    def flush(self) -> list[Passage]:
        return [self._take(len(self._held))] if self._held else []

    def _best_cut(self, next_start_s: float) -> int:
        """How many utterances come before the longest pause, where a sentence is likely to end."""
        held = [utterance for utterance, _ in self._held]
        starts = [utterance.start for utterance in held[1:]] + [next_start_s]
        cuts = [
            (min(start_s - before.end, PAUSE_S), number)
            for number, (before, start_s) in enumerate(zip(held, starts, strict=True), 1)
            if before.end - held[0].start >= SHORTEST_CUT_S or number == len(held)
        ]
        return max(cuts)[1]

    def _take(self, n_utterances: int) -> Passage:
        taken, self._held = self._held[:n_utterances], self._held[n_utterances:]
        parts, end_s = [], taken[0][0].start
        for utterance, samples in taken:
            pause_s = min(max(utterance.start - end_s, 0.0), KEPT_PAUSE_S)
            parts.append(np.pad(samples, (round(pause_s * self._rate), 0)))
            end_s = utterance.end
        joined = np.concatenate(parts)
        pcm = (joined * (PEAK / (np.abs(joined).max() + 1e-9))).astype("<i2").tobytes()
        spans = [(utterance.start, utterance.end) for utterance, _ in taken]
        return Passage(spans, pcm, self._rate, max(_concern(u) for u, _ in taken))


def _concern(utterance: Utterance) -> float:
    return min(max(utterance.score or 0.0, utterance.chance_of((ANGER,))), 1.0)
