"""The tone stage: one stream's segments in, and their `Utterance` events out."""

import copy

import numpy as np

from streamemo.events import UNCERTAIN, Utterance
from streamemo.model.model import Model
from streamemo.monitor.baseline_tracker import BaselineTracker
from streamemo.monitor.frontend import Segment

DECIMALS = 4


class ToneClassifier:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._baseline = BaselineTracker(model) if model.baseline else None

    def resume(self, earlier: "ToneClassifier") -> None:
        """Go on from another's baseline, as it is now."""
        self._baseline = copy.copy(earlier._baseline)

    def knows_voice(self, segment: Segment) -> bool:
        """Whether it could be in a voice that the stream has had."""
        voices = self._model.classify(segment.features[None]).voices
        return self._baseline is None or self._baseline.knows(voices[0])

    def classify(self, segment: Segment, loss: float) -> Utterance | None:
        """None if it is not speech. `loss` is the share of the stream that was lost so far."""
        model, baseline, features = self._model, self._baseline, segment.features[None]
        if not model.is_speech(features)[0]:
            return None
        start_s, end_s = round(segment.start_s, 3), round(segment.end_s, 3)
        plain = model.classify(features)
        evidence = baseline.apply(plain, end_s - start_s) if baseline else plain.probabilities
        rounded = np.round(model.apply_priors(evidence[0], end_s - start_s), DECIMALS)
        best = int(rounded.argmax())
        rounded[best] = round(rounded[best] + 1 - rounded.sum(), DECIMALS)  # so that they sum to 1
        confidence = float(rounded[best])
        return Utterance(
            start=start_s,
            end=end_s,
            emotion=model.emotions[best] if confidence >= model.uncertain_below else UNCERTAIN,
            confidence=confidence,
            probabilities=dict(zip(model.emotions, rounded.tolist(), strict=True)),
            baseline_ready=baseline.progress >= 1 if baseline else None,
            baseline_progress=round(baseline.progress, 2) if baseline else None,
            loss=round(loss, DECIMALS),
        )
