"""A trained model. Live calls and evaluation both classify through its methods."""

import math
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from streamemo.arrays import Bools, Floats
from streamemo.errors import ModelError
from streamemo.events import ANGER, NEUTRAL
from streamemo.features import FeatureSet
from streamemo.model.adaptation import Adaptation, Memory
from streamemo.model.baseline import (
    BaselineModel,
    CalmUtterances,
    length_weight,
    subtract_baselines,
)
from streamemo.model.classifiers import Classifier, SpeechCheck
from streamemo.model.file_format import write_model_file
from streamemo.model.parameters import Parameters
from streamemo.model.projection import Projection
from streamemo.model.provenance import Provenance
from streamemo.model.tree import Tree

TINY = 1e-6


@dataclass(frozen=True, slots=True)
class Classification:
    """Of n utterances, with no baseline and no priors. Each array has a row for each."""

    inputs: Floats  # the projected features
    voices: Floats  # vectors that tell speakers apart; of no length if the model has no baseline
    probabilities: Floats
    anger: Floats  # its column of `probabilities`


@dataclass(frozen=True, repr=False)
class Model:
    features: FeatureSet
    projection: Projection
    classifier: Classifier
    priors: tuple[float, ...]  # by emotion; the trees themselves take all to be equally common
    provenance: Provenance
    uncertain_below: float = 0.4
    speech_check: SpeechCheck | None = None
    baseline: BaselineModel | None = None
    parameters: Parameters = field(default_factory=Parameters)
    alert_threshold: float | None = None  # of `AngerScore`; with none, the default rule alerts
    memory: Memory | None = None
    adaptations: tuple[Adaptation, ...] = ()  # oldest first

    def __post_init__(self) -> None:
        if self.alert_threshold is not None and not 0 < self.alert_threshold < math.inf:
            raise ModelError("a model's alert threshold must be a number above 0")

    @property
    def emotions(self) -> tuple[str, ...]:
        return self.classifier.tree.classes

    @property
    def tree(self) -> Tree:
        """The one that decides last, with no baseline."""
        return self.adaptations[-1].plain.tree if self.adaptations else self.classifier.tree

    def is_speech(self, features: Floats) -> Bools:
        if self.speech_check is None:
            return np.ones(len(features), bool)
        return self.speech_check.is_speech(features)

    def classify(self, features: Floats) -> Classification:
        inputs = self.projection(features)
        voices = self.baseline.voice_vectors(features) if self.baseline else inputs[:, :0]
        return self.classify_inputs(inputs, voices)

    def classify_inputs(self, inputs: Floats, voices: Floats) -> Classification:
        """Of utterances that this model, or one that it was adapted from, has projected."""
        probabilities = self.classifier.probabilities(inputs)
        for adaptation in self.adaptations:
            probabilities = adaptation.plain(inputs, probabilities, adaptation.shares(inputs))
        return Classification(inputs, voices, probabilities, self.column(ANGER, probabilities))

    def classify_differences(self, inputs: Floats, differences: Floats) -> Floats:
        """The probabilities of utterances by their differences from their baselines alone."""
        assert self.baseline
        probabilities = self.baseline.classifier.probabilities(differences)
        for each in self.adaptations:
            if each.relative:
                probabilities = each.relative(differences, probabilities, each.shares(inputs))
        return probabilities

    def apply_baseline(self, plain: Classification, calm: CalmUtterances) -> Floats:
        """Blend the plain probabilities with those of the difference from the calm utterances."""
        if self.baseline is None:
            return plain.probabilities
        total = calm.weights.sum(axis=1, keepdims=True)
        blend_weight = total / (total + self.parameters.equal_blend_weight)
        differences = subtract_baselines(plain.inputs, calm.inputs, calm.weights)
        relative = self.classify_differences(plain.inputs, differences)
        blended = relative**blend_weight * plain.probabilities ** (1 - blend_weight)
        blended += 1e-300  # each tree may rule out all that the other allows
        normalised: Floats = blended / blended.sum(axis=1, keepdims=True)
        return normalised

    def apply_priors(self, probabilities: Floats, duration_s: float) -> Floats:
        """For one utterance. A word or two says little, so it stays nearer to the priors."""
        weighted = probabilities ** length_weight(duration_s, self.parameters) * self.priors
        normalised: Floats = weighted / weighted.sum()
        return normalised

    def column(self, emotion: str, probabilities: Floats) -> Floats:
        """That emotion's column of `probabilities`, or zeros if the model does not have it."""
        column: Floats = probabilities @ np.array([name == emotion for name in self.emotions])
        return column

    def anger_odds(self, probabilities: Floats) -> float:
        """The log of how much likelier one utterance is to be angry than neutral."""
        chances = dict(zip(self.emotions, probabilities.tolist(), strict=True))
        return math.log((chances.get(ANGER, 0) + TINY) / (chances.get(NEUTRAL, 0) + TINY))

    def with_parameters(self, **changes: Any) -> Self:
        """A copy in which the named `Parameters` have other values."""
        names = [parameter.name for parameter in fields(Parameters)]
        if unknown := [name for name in changes if name not in names]:
            raise ModelError(f"there is no parameter {unknown[0]!r}: use {', '.join(names)}")
        return replace(self, parameters=replace(self.parameters, **changes))

    def save(self, path: str | Path) -> None:
        write_model_file(self, Path(path))

    def __repr__(self) -> str:
        return (
            f"<Model: {self.provenance.method} on {self.features.name}, {', '.join(self.emotions)}>"
        )
