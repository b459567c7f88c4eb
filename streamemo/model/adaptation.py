"""What a model has learnt from a site's own calls. What it knew before is left as it was.

A linear correction moves the emotions' log probabilities, and a tree of the site's own decides on
those. Its answer counts by how much the utterance sounds like the site's, so speech of another kind
is classified as before.
"""

from dataclasses import dataclass

import numpy as np

from streamemo.arrays import Floats
from streamemo.model.baseline import ramp
from streamemo.model.tree import Tree

LEAST_CHANCE = 0.002  # in a tree's inputs; further out, an RBF node has met nothing
TINY = 1e-9
SITE_ODDS = (-1.0, 1.0)  # the range of log odds over which an utterance becomes the site's


@dataclass(frozen=True)
class Memory:
    """A sample of the training rows, so that a model can be adapted without its corpora."""

    inputs: np.ndarray
    differences: np.ndarray | None  # from baselines, if the model has them


@dataclass(frozen=True)
class Correction:
    """Of one of a model's two classifiers."""

    weights: np.ndarray  # (n_inputs + 1, n_emotions); the last row is the biases
    tree: Tree

    def __call__(self, inputs: Floats, earlier: Floats, shares: Floats) -> Floats:
        """The `earlier` probabilities, moved by each row's share towards the tree's."""
        if not shares.any():
            return earlier
        own = self.tree.probabilities(tree_inputs(corrected(self.weights, inputs, earlier)))
        return _softmax(np.log(earlier + TINY) * (1 - shares) + np.log(own + TINY) * shares)


@dataclass(frozen=True)
class Adaptation:
    site: np.ndarray  # (n_inputs + 1, 1): the log odds that an utterance is the site's
    plain: Correction
    relative: Correction | None  # for the difference from a baseline

    def shares(self, inputs: Floats) -> Floats:
        """Of shape (n, 1), from 0 to 1."""
        return ramp(affine(self.site, inputs), *SITE_ODDS)


def affine(weights: Floats, inputs: Floats) -> Floats:
    outputs: Floats = inputs @ weights[:-1] + weights[-1]
    return outputs


def corrected(weights: Floats, inputs: Floats, earlier: Floats) -> Floats:
    return _softmax(np.log(earlier + TINY) + affine(weights, inputs))


def tree_inputs(probabilities: Floats) -> Floats:
    logs = np.log(probabilities + LEAST_CHANCE)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True), np.float32)


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances: Floats = odds / odds.sum(axis=1, keepdims=True)
    return chances
