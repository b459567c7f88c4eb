"""Learn how each voice in a stream sounds when it is calm, with nobody to say when that is."""

import numpy as np

from streamemo.arrays import Floats
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.baseline import ALIKE, UNLIKE, Voices, length_weight, ramp, same_voice
from streamemo.model.model import Model

READY = 2.5  # calm utterances of full weight
FULL = 8.0  # then a voice's baseline is fixed, so that no length of anger can wear it away
MOST_REMEMBERED = 32
N_RECENT = 4
SAME_CALLER = ALIKE  # in doubt, an alert is repeated and not lost
# Calls open calmly, so a new voice is taken for calm unless it sounds angry even with no baseline.
# That is judged over its last few utterances: one milder sentence must not start a baseline that
# makes the rest seem calm too.
HOT_ABOVE_CALM = 0.2


class Baseline:
    def __init__(self, model: Model, voices: Voices) -> None:
        self.progress = 0.0  # of the latest voice's baseline, from 0 to 1
        self._model, self._voices = model, voices
        self._calm: list[tuple[Floats, Floats, float]] = []  # inputs, identity and weight
        self._recent: list[tuple[Floats, float, float]] = []  # identity, anger and weight

    def judge(self, features: Floats, inputs: Floats, alone: Floats, duration_s: float) -> Floats:
        """Refine one utterance's probabilities, and remember it if it is calm. Each array has one
        row, and the probabilities are without priors."""
        identity, anger = self._voices.identify(features), self._model.chance_of(ANGER, alone)
        length = float(length_weight(np.array(duration_s)))
        self._recent = [*self._recent[1 - N_RECENT :], (identity[0], anger[0], length)]
        memory, weights = self._recall(identity, anger)
        self.progress = min(float(weights.sum()) / READY, 1.0)
        cool = self._coolness() if self.progress < 1 else 1.0
        refined = alone
        if self.progress:
            # Its first utterance or two may have been anger misheard, so an unfinished baseline
            # cannot excuse a voice that has since sounded angry.
            trust = cool + (1 - cool) * self.progress**3
            refined = self._voices.refine(alone, inputs, memory, trust * weights)
        if weights.sum() < FULL and (weight := length * self._calmness(cool, refined[0])) > 0.1:
            self._calm = [*self._calm[1 - MOST_REMEMBERED :], (inputs[0], identity[0], weight)]
        return refined

    def knows(self, features: Floats) -> bool:
        """Whether an utterance could be in a voice that it has heard."""
        identity = self._voices.identify(features)[0]
        heard = [recent[0] for recent in self._recent] + [calm[1] for calm in self._calm]
        return not heard or bool(max(other @ identity for other in heard) > SAME_CALLER)

    def _recall(self, identity: Floats, anger: Floats) -> tuple[Floats, Floats]:
        """The calm utterances, and how much each counts for this voice."""
        if not self._calm:
            return np.zeros(0), np.zeros(0)
        memory, identities, weights = (np.array([part]) for part in zip(*self._calm, strict=True))
        return memory, weights * same_voice(identity, identities, anger)

    def _coolness(self) -> float:
        """From 1 to 0, as the latest voice's last few utterances sound angry with no baseline."""
        identities, angers, lengths = (np.array(part) for part in zip(*self._recent, strict=True))
        weights = lengths * ramp(identities @ identities[-1], UNLIKE, ALIKE) + 1e-9
        heat = angers @ weights / weights.sum()
        return float(ramp(heat - self._voices.calm_below, HOT_ABOVE_CALM, 0))

    def _calmness(self, cool: float, refined: Floats) -> float:
        """The further the baseline has come, the more neutral an utterance must sound by it."""
        chances = refined * self._model.priors
        neutral = self._model.chance_of(NEUTRAL, chances) / chances.sum()
        return (1 - self.progress) * cool + self.progress**2 * float(ramp(neutral, 0.5, 0.8))
