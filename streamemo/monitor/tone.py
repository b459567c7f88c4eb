"""The tone stage: the features of one stream's utterances in, and how each sounded out."""

import copy
from dataclasses import dataclass, field

import numpy as np

from streamemo.arrays import NO_SAMPLES, Floats
from streamemo.events import UNCERTAIN, Utterance
from streamemo.model.model import Classification, Model
from streamemo.monitor.baseline_tracker import BaselineTracker

DECIMALS = 4


@dataclass(frozen=True, slots=True)
class Tone:
    """An utterance's event, and what else the alert stage needs. Odds are logs, with no priors."""

    utterance: Utterance
    chances: dict[str, float]  # as if all emotions were equally common
    anger_odds: float  # against neutral
    usual_anger_odds: float  # of its voice's calm utterances
    baseline_progress: float
    voice: Floats
    inputs: Floats = field(default_factory=lambda: NO_SAMPLES)  # its projected features


class ToneClassifier:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._baseline = BaselineTracker(model) if model.baseline else None

    def resume(self, earlier: ToneClassifier) -> None:
        """Go on from another's baseline, as it is now."""
        self._baseline = copy.copy(earlier._baseline)

    def knows_voice(self, features: Floats) -> bool:
        """Whether it could be in a voice that the stream has had."""
        if not (self._baseline and self._model.baseline):
            return True
        return self._baseline.knows(self._model.baseline.voice_vectors(features[None])[0])

    def classify(self, features: Floats, start_s: float, end_s: float, loss: float = 0.0) -> Tone:
        """`loss` is the share of the stream that was lost so far."""
        return self.place(self._model.classify(features[None]), start_s, end_s, loss)

    def place(self, plain: Classification, start_s: float, end_s: float, loss: float = 0.0) -> Tone:
        """The same for an utterance that has been classified with no baseline already."""
        model, baseline = self._model, self._baseline
        start_s, end_s = round(start_s, 3), round(end_s, 3)
        chances = (baseline.apply(plain, end_s - start_s) if baseline else plain.probabilities)[0]
        rounded = np.round(model.apply_priors(chances, end_s - start_s), DECIMALS)
        best = int(rounded.argmax())
        rounded[best] = round(rounded[best] + 1 - rounded.sum(), DECIMALS)  # so that they sum to 1
        confidence = float(rounded[best])
        utterance = Utterance(
            start=start_s,
            end=end_s,
            emotion=model.emotions[best] if confidence >= model.uncertain_below else UNCERTAIN,
            confidence=confidence,
            probabilities=dict(zip(model.emotions, rounded.tolist(), strict=True)),
            baseline_ready=baseline.progress >= 1 if baseline else None,
            baseline_progress=round(baseline.progress, 2) if baseline else None,
            loss=round(loss, DECIMALS),
        )
        return Tone(
            utterance,
            chances=dict(zip(model.emotions, chances.tolist(), strict=True)),
            anger_odds=model.anger_odds(chances),
            usual_anger_odds=baseline.usual_anger_odds if baseline else 0.0,
            baseline_progress=baseline.progress if baseline else 0.0,
            voice=plain.voices[0],
            inputs=plain.inputs[0],
        )
