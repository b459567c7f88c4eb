"""The two kinds of classifier in a model: one for emotions, and the speech check."""

from dataclasses import dataclass

from streamemo.arrays import Bools, Floats
from streamemo.model.network import Network
from streamemo.model.projection import Projection
from streamemo.model.tree import Tree

NOT_SPEECH, SPEECH = "not speech", "speech"


@dataclass(frozen=True)
class Classifier:
    """If there is a network, the tree takes its outputs. Otherwise it takes the inputs."""

    tree: Tree
    network: Network | None = None

    def probabilities(self, inputs: Floats) -> Floats:
        """(n, n_inputs) to (n, n_emotions), as if all emotions were equally common."""
        return self.tree.probabilities(self.network(inputs) if self.network else inputs)


@dataclass(frozen=True)
class SpeechCheck:
    """One SVM that keeps music, tones and noise away from the emotions."""

    projection: Projection
    tree: Tree  # of one node, whose left branch is NOT_SPEECH

    def is_speech(self, features: Floats) -> Bools:
        return self.tree.decisions(self.projection(features))[:, 0] < 0
