"""Everything that a monitor needs to know."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamemo.arrays import Bools, Floats
from streamemo.features import FeatureSet
from streamemo.model.baseline import Voices
from streamemo.model.projection import Projection
from streamemo.model.provenance import Provenance
from streamemo.model.tree import Tree

NOT_SPEECH, SPEECH = "not speech", "speech"


@dataclass(frozen=True)
class Classifier:
    projection: Projection
    tree: Tree

    def probabilities(self, features: Floats) -> Floats:
        return self.tree.probabilities(self.projection(features))


@dataclass(frozen=True, repr=False)
class Model:
    features: FeatureSet
    classifier: Classifier
    priors: tuple[float, ...]  # by emotion; the trees themselves take all to be equally common
    provenance: Provenance
    uncertain_below: float = 0.4
    speech_check: Classifier | None = None  # its classes are NOT_SPEECH and SPEECH
    voices: Voices | None = None

    @property
    def emotions(self) -> tuple[str, ...]:
        return self.classifier.tree.classes

    def chance_of(self, emotion: str, probabilities: Floats) -> Floats:
        """That emotion's column of `probabilities`, or zeros if the model does not have it."""
        chance: Floats = probabilities @ np.array([name == emotion for name in self.emotions])
        return chance

    def is_speech(self, features: Floats) -> Bools:
        if self.speech_check is None:
            return np.ones(len(features), bool)
        # The check has one node, whose left branch is NOT_SPEECH.
        return self.speech_check.tree.decisions(self.speech_check.projection(features))[:, 0] < 0

    def save(self, path: str | Path) -> None:
        from streamemo.model.loading import save_model

        save_model(self, path)

    def __repr__(self) -> str:
        return (
            f"<Model: {self.provenance.method} on {self.features.name}, {', '.join(self.emotions)}>"
        )
