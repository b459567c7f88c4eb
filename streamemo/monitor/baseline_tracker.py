"""Learn how each voice in a stream sounds when it is calm, with nobody to say when that is."""

import numpy as np

from streamemo.arrays import Floats
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.baseline import CalmUtterances, length_weight, ramp, same_voice
from streamemo.model.model import Classification, Model


class BaselineTracker:
    """It takes one utterance at a time. `model/parameters.py` explains each number that it uses."""

    def __init__(self, model: Model) -> None:
        self.progress = 0.0  # of the latest voice's baseline, from 0 to 1
        self.usual_anger_odds = 0.0  # the mean over its utterances, by the plain tree
        self._model, self._parameters = model, model.parameters
        self._calm: tuple[tuple[Floats, Floats, float], ...] = ()  # inputs, voice and weight
        self._calm_odds: tuple[float, ...] = ()
        self._recent: tuple[tuple[Floats, float, float], ...] = ()  # voice, anger and weight

    def apply(self, plain: Classification, duration_s: float) -> Floats:
        """The utterance's probabilities, given its voice's baseline. If calm, it is remembered."""
        p, voice = self._parameters, plain.voices[0]
        length = float(length_weight(duration_s, p))
        self._recent = (*self._recent, (voice, plain.anger[0], length))[-p.n_recent :]
        calm = self._calm_in_voice_of(plain)
        total = float(calm.weights.sum()) if calm else 0.0
        self.progress = min(total / p.ready_weight, 1.0)
        plain_calmness = self._plain_calmness() if self.progress < 1 else 1.0
        probabilities = plain.probabilities
        if calm and total:
            self.usual_anger_odds = float(calm.weights[0] @ self._calm_odds) / total
            trust = plain_calmness + (1 - plain_calmness) * self.progress**p.trust_power
            probabilities = self._model.apply_baseline(plain, calm.scaled(trust))
        if total < p.fixed_weight:
            weight = length * self._calmness(plain_calmness, probabilities[0])
            if weight > p.least_weight:
                self._calm = (*self._calm, (plain.inputs[0], voice, weight))[-p.most_remembered :]
                anger = self._model.anger_odds(plain.probabilities[0])
                self._calm_odds = (*self._calm_odds, anger)[-p.most_remembered :]
        return probabilities

    def knows(self, voice: Floats) -> bool:
        """Whether this could be a voice that it has met."""
        known = [recent[0] for recent in self._recent] + [calm[1] for calm in self._calm]
        least = self._parameters.same_caller_likeness
        return not known or bool(max(other @ voice for other in known) > least)

    def _calm_in_voice_of(self, plain: Classification) -> CalmUtterances | None:
        if not self._calm:
            return None
        calm = CalmUtterances(*(np.array([column]) for column in zip(*self._calm, strict=True)))
        return calm.in_voice(plain.voices, plain.anger, self._parameters)

    def _plain_calmness(self) -> float:
        """From 1 to 0, as the latest voice's last few utterances sound angry with no baseline."""
        p = self._parameters
        voices, angers, lengths = (np.array(column) for column in zip(*self._recent, strict=True))
        weights = lengths * same_voice(voices @ voices[-1], p) + 1e-9
        mean_anger = angers @ weights / weights.sum()
        return float(ramp(mean_anger - p.calm_below, p.angry_margin, 0))

    def _calmness(self, plain_calmness: float, probabilities: Floats) -> float:
        """The further the baseline has come, the more neutral an utterance must sound by it."""
        p, weighted = self._parameters, probabilities * self._model.priors
        neutral = self._model.column(NEUTRAL, weighted) / weighted.sum()
        by_baseline = float(ramp(neutral, p.doubtful_neutral, p.certain_neutral))
        calmness = (
            1 - self.progress
        ) * plain_calmness + self.progress**p.neutral_power * by_baseline
        anger = self._model.column(ANGER, probabilities)
        return float(calmness * ramp(anger, p.certain_anger, p.doubtful_anger))
