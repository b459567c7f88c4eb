"""Judge an utterance against calm ones in the same voice. Training and live calls share this."""

from dataclasses import dataclass

import numpy as np

from streamemo.arrays import Floats
from streamemo.model.projection import Projection
from streamemo.model.tree import Tree

FULL_WEIGHT_S = 1.2  # a shorter utterance says less
# Likeness is a cosine. A remembered utterance counts from none to all as its likeness rises
# through the first range, and as it comes within the second of the best match.
UNLIKE, ALIKE = 0.1, 0.3
FAR_BEHIND, CLOSE_BEHIND = 0.3, 0.15
REPEAT = 0.85  # only the same phrase is so alike, and as the best match it would hide the others
ANGER_SLACK = 0.2  # anger changes a voice, so an utterance that sounds angry may be less alike
# With this many calm utterances, the baseline's tree and the plain one have an equal say.
EQUAL_SAY = 0.6


@dataclass(frozen=True)
class Voices:
    tree: Tree  # takes an utterance's inputs less its baseline
    identity: Projection | None  # to axes that tell speakers apart whatever their emotion
    calm_below: float = 0.35  # the plain tree's chance of anger, up to which a new voice is calm

    def identify(self, features: Floats) -> Floats:
        """Unit vectors. A model trained on few speakers takes every voice for the same one."""
        if self.identity is None:
            return np.ones((len(features), 1), np.float32)
        axes = self.identity(features)
        unit: Floats = axes / (np.sqrt(np.vecdot(axes, axes))[:, None] + 1e-9)
        return unit

    def refine(self, alone: Floats, inputs: Floats, memory: Floats, weights: Floats) -> Floats:
        """Improve the plain tree's probabilities. Shapes: `alone` (n, n_classes), `inputs` (n, d),
        `memory` (n, k, d) of calm utterances, and their `weights` (n, k)."""
        n_calm = weights.sum(axis=1, keepdims=True)
        say = n_calm / (n_calm + EQUAL_SAY)
        pooled = self.tree.probabilities(relative(inputs, memory, weights)) ** say * alone ** (
            1 - say
        )
        pooled += 1e-300  # each tree may rule out all that the other allows
        refined: Floats = pooled / pooled.sum(axis=1, keepdims=True)
        return refined


def relative(inputs: Floats, memory: Floats, weights: Floats) -> Floats:
    shares = weights / (weights.sum(axis=1, keepdims=True) + 1e-9)
    baselines: Floats = (shares.astype(np.float32)[:, None] @ memory)[:, 0]
    return inputs - baselines


def same_voice(identity: Floats, remembered: Floats, anger: Floats) -> Floats:
    """From 0 to 1 for each remembered utterance: (n, i) and (n, k, i) to (n, k).

    `anger`, (n,), is each utterance's chance of that by the plain tree.
    """
    likeness = np.vecdot(identity[:, None], remembered)
    behind = (likeness * (likeness < REPEAT)).max(axis=1, keepdims=True) - likeness
    likeness += ANGER_SLACK * ramp(anger, 0.05, 0.25)[:, None]
    return ramp(likeness, UNLIKE, ALIKE) * ramp(behind, FAR_BEHIND, CLOSE_BEHIND)


def length_weight(duration_s: Floats) -> Floats:
    return ramp(duration_s, 0, FULL_WEIGHT_S)


def ramp(values: Floats, none_at: float, all_at: float) -> Floats:
    return np.minimum(np.maximum((values - none_at) / (all_at - none_at), 0), 1)
