"""The small network that turns projected features into the inputs of a tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamemo.arrays import Floats

# Beyond this, "very unlikely" tells no more, and an RBF node would be outside all that it has met.
LEAST_CHANCE = 0.01


@dataclass(frozen=True)
class Network:
    """One layer of gated units. It gives a score for each class, or else learnt features."""

    hidden: np.ndarray  # (n_inputs, 2 × n_units): the units' gates, then their values
    biases: np.ndarray
    output: np.ndarray  # (n_units, n_outputs)
    gives_scores: bool = True

    def __call__(self, inputs: Floats) -> Floats:
        sums, n_units = inputs @ self._hidden + self.biases, len(self.output)
        outputs = gated(sums[:, :n_units], sums[:, n_units:]) @ self.output
        return scores(outputs) if self.gives_scores else outputs

    @cached_property
    def _hidden(self) -> Floats:
        return np.asarray(self.hidden, np.float32)


def gated(gates: Floats, values: Floats) -> Floats:
    """Shazeer's ReGLU (2020), in operators alone so that training can differentiate it."""
    units: Floats = gates * (gates > 0) * values
    return units


def scores(logits: Floats) -> Floats:
    """Log probabilities, with a floor, and 0 for a class that is as likely as any other."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    chances = odds / odds.sum(axis=-1, keepdims=True)
    logs: Floats = np.log(logits.shape[-1] * (chances + LEAST_CHANCE))
    return logs
