"""Learn how each voice in a stream sounds when it is calm, with nobody to say when that is."""

import numpy as np

from streamemo.arrays import Floats
from streamemo.events import NEUTRAL
from streamemo.model.model import Model
from streamemo.model.voices import ALIKE, UNLIKE, Voices, length_weight, ramp, same_voice

READY = 2.5  # calm utterances of full weight
FULL = 8.0  # then a voice's baseline is fixed, so that no length of anger can wear it away
MOST_REMEMBERED = 32
N_RECENT = 4
# Calls open calmly, so a new voice is taken for calm unless it sounds angry even with no baseline.
# That is judged over its last few utterances: one milder sentence must not start a baseline that
# makes the rest seem calm too.
HOT_ABOVE_CALM = 0.2


class Baseline:
    def __init__(self, model: Model, voices: Voices) -> None:
        self.progress = 0.0  # of the latest voice's baseline, from 0 to 1
        self._voices = voices
        self._priors = np.array(model.priors)
        self._is_neutral = np.array(model.emotions) == NEUTRAL
        self._is_anger = np.array(model.emotions) == "anger"
        self._calm: list[tuple[Floats, Floats, float]] = []  # inputs, identity and weight
        self._recent: list[tuple[Floats, float, float]] = []  # identity, anger and weight

    def judge(self, features: Floats, inputs: Floats, alone: Floats, duration_s: float) -> Floats:
        """Refine one utterance's probabilities, and remember it if it is calm. Each array has one
        row, and the probabilities are without priors."""
        identity, anger = self._voices.identify(features), alone @ self._is_anger
        refined, n_calm = alone, 0.0
        if self._calm:
            memory, identities, weights = (
                np.array([part]) for part in zip(*self._calm, strict=True)
            )
            weights = weights * same_voice(identity, identities, anger)
            refined, n_calm = self._voices.refine(alone, inputs, memory, weights), weights.sum()
        self.progress = min(float(n_calm) / READY, 1.0)
        if n_calm < FULL:
            self._learn(inputs[0], identity, anger[0], refined[0], duration_s)
        return refined

    def _learn(
        self, inputs: Floats, identity: Floats, anger: float, refined: Floats, duration_s: float
    ) -> None:
        length = float(length_weight(np.array(duration_s)))
        self._recent = [*self._recent[1 - N_RECENT :], (identity[0], anger, length)]
        identities, angers, lengths = (np.array(part) for part in zip(*self._recent, strict=True))
        heat = np.average(
            angers, weights=lengths * ramp(identities @ identity[0], UNLIKE, ALIKE) + 1e-9
        )
        # The further the baseline has come, the more an utterance must sound neutral against it.
        neutral = refined * self._priors @ self._is_neutral / (refined @ self._priors)
        cool = ramp(heat - self._voices.calm_below, HOT_ABOVE_CALM, 0)
        calm = (1 - self.progress) * cool + self.progress**2 * ramp(neutral, 0.5, 0.8)
        if (weight := length * float(calm)) > 0.1:
            self._calm = [*self._calm[1 - MOST_REMEMBERED :], (inputs, identity[0], weight)]
