"""The arithmetic of the speaker baseline, which training, evaluation and live calls share.

A baseline is the weighted mean of the inputs of a speaker's calm utterances. A second classifier
takes the difference between a new utterance and its baseline.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamemo.arrays import Floats
from streamemo.model.classifiers import Classifier
from streamemo.model.parameters import Parameters
from streamemo.model.projection import Projection


@dataclass(frozen=True)
class BaselineModel:
    classifier: Classifier  # takes an utterance's inputs less its baseline
    voice_projection: Projection | None  # to axes that tell speakers apart whatever their emotion

    def voice_vectors(self, features: Floats) -> Floats:
        """Of unit length. A model trained on few speakers takes every voice for the same one."""
        if self.voice_projection is None:
            return np.ones((len(features), 1), np.float32)
        axes = self.voice_projection(features)
        unit: Floats = axes / (np.sqrt(np.vecdot(axes, axes))[:, None] + 1e-9)
        return unit


@dataclass(frozen=True, slots=True)
class CalmUtterances:
    """For each of n utterances, the k calm ones that its baseline is made from."""

    inputs: Floats  # (n, k, n_inputs)
    voices: Floats  # (n, k, n_voice_axes)
    weights: Floats  # (n, k)

    def in_voice(self, voices: Floats, anger: Floats, parameters: Parameters) -> Self:
        """Weighted by how surely each is in the voice of its utterance.

        `voices` are the n utterances' vectors, and `anger` their probabilities with no baseline.
        """
        p = parameters
        likeness = np.vecdot(voices[:, None], self.voices)
        behind = (likeness * (likeness < p.repeat_likeness)).max(axis=1, keepdims=True) - likeness
        likeness += p.anger_bonus * ramp(anger, p.no_bonus_anger, p.full_bonus_anger)[:, None]
        nearness = ramp(behind, p.far_behind_best, p.close_behind_best)
        return self.scaled(same_voice(likeness, p) * nearness)

    def scaled(self, factors: Floats | float) -> Self:
        return replace(self, weights=self.weights * factors)


def subtract_baselines(inputs: Floats, calm_inputs: Floats, weights: Floats) -> Floats:
    """Shapes: (n, n_inputs), (n, k, n_inputs) and (n, k)."""
    shares = weights / (weights.sum(axis=1, keepdims=True) + 1e-9)
    baselines: Floats = (shares.astype(np.float32)[:, None] @ calm_inputs)[:, 0]
    return inputs - baselines


def same_voice(likeness: Floats, parameters: Parameters) -> Floats:
    """From 0 for another voice to 1 for the same."""
    return ramp(likeness, parameters.other_voice_likeness, parameters.same_voice_likeness)


def length_weight(duration_s: Floats | float, parameters: Parameters) -> Floats:
    return ramp(np.asarray(duration_s), 0, parameters.full_weight_s)


def ramp(values: Floats, none_at: float, all_at: float) -> Floats:
    """0 up to `none_at`, 1 from `all_at` on, and linear between them."""
    return np.minimum(np.maximum((values - none_at) / (all_at - none_at), 0), 1)
