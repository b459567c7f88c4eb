"""From features to a tree's inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamemo.arrays import Floats

# A feature this many deviations out is a kind of sound that training never met, not evidence.
FURTHEST = 8.0


@dataclass(frozen=True)
class Projection:
    """Standardises each feature and, if there are very many, keeps a few combinations of them."""

    centre: np.ndarray
    scale: np.ndarray
    basis: np.ndarray | None = None  # (n_inputs, n_features)
    gains: np.ndarray | None = None  # by relevance, where the features stay apart

    def __call__(self, features: Floats) -> Floats:
        standard: Floats = (features - self.centre).astype(np.float32, copy=False)
        standard /= self.scale
        standard.clip(-FURTHEST, FURTHEST, out=standard)
        if self.gains is not None:
            standard *= self.gains
        return standard if self.basis is None else standard @ self._basis.T

    @cached_property
    def _basis(self) -> Floats:
        return np.asarray(self.basis, np.float32)
