"""A model's own alert score: evidence of anger, gathered over utterances and fading with time.

It is a cumulative sum (Page 1954) of how far each utterance's odds of anger pass a reference.
Cheerful talk is as lively as anger and passes it too. One utterance seldom settles which it is, so
that is judged over all the evidence together. `model/parameters.py` explains each number.
"""

import math
from statistics import fmean

import numpy as np

from streamemo.arrays import Floats
from streamemo.events import ANGER
from streamemo.model.baseline import ramp, same_voice
from streamemo.model.parameters import Parameters
from streamemo.monitor.evidence import RELEASE, Evidence, Score
from streamemo.monitor.tone import Tone

CHEERFUL = ("happiness", "surprise")
HIGHEST = 1.5  # so that after long anger it does not take long to fall
MILDER = 0.6  # during an episode, an utterance is calm below this share of those that began it
LEAST_CALMING = 0.5  # of an utterance in a calm run: anger can change a voice beyond recognition
FORGOTTEN_HALF_LIVES = 4  # older evidence is not mentioned in an alert


class AngerScore:
    def __init__(self, parameters: Parameters, threshold: float, sensitivity: float = 1.0) -> None:
        self.name = f"anger_score>={1 / sensitivity:.3g}"
        self.evidence: list[Evidence] = []
        self._parameters, self._threshold = parameters, threshold / sensitivity
        self._total = self._last_s = 0.0
        self._counted = 0.0  # of the total, given how cheerful it sounds
        self._over_cheer = self._weight = 0.0  # a weighted mean over the evidence, and its weight
        self._n_calm = 0.0  # utterances in a row
        self._calm_below = 0.0
        self._voice: Floats = np.zeros(0)

    def take_threshold(self, other: Score) -> bool:
        if isinstance(other, AngerScore):
            self.name, self._threshold = other.name, other._threshold
        return isinstance(other, AngerScore)

    def at(self, now_s: float) -> float:
        return self._counted * self._fading(now_s) / self._threshold

    def add(self, tone: Tone, start_s: float, end_s: float) -> float:
        p, fading, amount = self._parameters, self._fading(end_s), self._amount(tone)
        self._weight, self._last_s = self._weight * fading, end_s
        if amount > 0:
            self._total = min(self._total * fading + amount, HIGHEST * self._threshold)
            self._weight += amount
            self._over_cheer += (self._odds(tone) - self._over_cheer) * amount / self._weight
            is_named = tone.utterance.emotion == ANGER
            self.evidence.append(Evidence(start_s, end_s, amount, ANGER, is_named))
        else:
            self._total = max(self._total * fading + amount * self._likeness(tone), 0.0)
        self._follow_calm_run(tone, amount)
        if not self._total:
            self._weight, self.evidence = 0.0, []
        oldest_s = end_s - FORGOTTEN_HALF_LIVES * p.half_life_s
        self.evidence = [piece for piece in self.evidence if piece.end_s >= oldest_s]
        share = float(ramp(np.asarray(self._over_cheer), p.cheerful_odds, p.not_cheerful_odds))
        highest = self._counted * fading + p.most_evidence * (amount > 0)
        self._counted = min(share * self._total, highest)
        if (score := self.at(end_s)) <= RELEASE:
            self._calm_below = 0.0
        elif score >= 1 and not self._calm_below:
            self._calm_below = MILDER * fmean(piece.amount for piece in self.evidence)
        return score

    def _follow_calm_run(self, tone: Tone, amount: float) -> None:
        p = self._parameters
        if amount > self._calm_below:
            self._n_calm, self._voice = 0.0, tone.voice
        else:
            self._n_calm += max(self._likeness(tone, p.anger_bonus), LEAST_CALMING)
            self._total /= 2 if self._n_calm >= p.n_calming else 1

    def _amount(self, tone: Tone) -> float:
        p, known = self._parameters, tone.baseline_progress
        own_reference = p.reference_odds + p.usual_share * tone.usual_anger_odds
        reference = known * own_reference + (1 - known) * p.first_reference_odds
        amount = min(max(tone.anger_odds - reference, -p.most_relief), p.most_evidence)
        length = min((tone.utterance.end - tone.utterance.start) / p.full_evidence_s, 1.0)
        return amount * length * (known + (1 - known) * p.first_weight)

    def _likeness(self, tone: Tone, bonus: float = 0.0) -> float:
        """From 0 to 1, how surely it is in the angry voice. Another's calm says nothing of that."""
        if not self._voice.size:
            return 1.0
        return float(same_voice(tone.voice @ self._voice + bonus, self._parameters))

    def _odds(self, tone: Tone) -> float:
        """Of anger against cheer."""
        cheer = sum(tone.chances.get(emotion, 0.0) for emotion in CHEERFUL)
        return math.log(tone.chances[ANGER] + 1e-6) - math.log(cheer + self._parameters.least_cheer)

    def _fading(self, now_s: float) -> float:
        return math.exp2(min(self._last_s - now_s, 0) / self._parameters.half_life_s)
