"""From one stream's utterance features to its utterance and alert events."""

import copy

import numpy as np

from streamemo.events import UNCERTAIN, Alert, Utterance
from streamemo.model.baseline import length_weight
from streamemo.model.model import Model
from streamemo.monitor.alerts import AlertRule, AlertWatch
from streamemo.monitor.baseline_tracker import Baseline
from streamemo.monitor.frontend import Segment

DECIMALS = 4


class Judge:
    def __init__(self, model: Model, alert: AlertRule) -> None:
        self._model, self._alert = model, alert
        self._watch = AlertWatch(alert, model.emotions)
        self._doubts_caller = False
        self.reset_baseline()

    def reset_baseline(self) -> None:
        voices = self._model.voices
        self._baseline = voices and Baseline(self._model, voices)

    def resume(self, earlier: "Judge", elapsed_s: float, is_certain: bool) -> None:
        """Go on from the judge of a stream that began `elapsed_s` before this one."""
        self._baseline = copy.copy(earlier._baseline)  # it replaces its lists, and never edits them
        self._watch.resume(earlier._watch, elapsed_s)
        self._doubts_caller = not is_certain

    def __call__(self, segment: Segment, loss: float = 0.0) -> list[Utterance | Alert]:
        """Nothing if it is not speech; otherwise its utterance, and any alert that it raises."""
        model, baseline, features = self._model, self._baseline, segment.features[None]
        if not model.is_speech(features)[0]:
            return []
        if self._doubts_caller and baseline and not baseline.knows(features):
            self._watch = AlertWatch(self._alert, model.emotions)  # baselines go by voice anyway
        self._doubts_caller = False
        start_s, end_s = round(segment.start_s, 3), round(segment.end_s, 3)
        inputs = model.classifier.projection(features)
        evidence = model.classifier.tree.probabilities(inputs)
        if baseline:
            evidence = baseline.judge(features, inputs, evidence, end_s - start_s)
        # A word or two says little, so a short utterance stays nearer to the priors.
        chances = evidence[0] ** length_weight(np.array(end_s - start_s)) * model.priors
        chances = np.round(chances / chances.sum(), DECIMALS)
        best = int(chances.argmax())
        chances[best] = round(chances[best] + 1 - chances.sum(), DECIMALS)  # so that they sum to 1
        probabilities = dict(zip(model.emotions, chances.tolist(), strict=True))
        confidence = float(chances[best])
        emotion = model.emotions[best] if confidence >= model.uncertain_below else UNCERTAIN
        alert = self._watch.observe(start_s, end_s, emotion, probabilities)
        utterance = Utterance(
            start=start_s,
            end=end_s,
            emotion=emotion,
            confidence=confidence,
            probabilities=probabilities,
            baseline_ready=baseline.progress >= 1 if baseline else None,
            baseline_progress=round(baseline.progress, 2) if baseline else None,
            alerting=self._watch.active,
            loss=round(loss, DECIMALS),
        )
        return [utterance, alert] if alert else [utterance]
