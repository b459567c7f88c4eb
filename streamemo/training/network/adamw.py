"""AdamW (Loshchilov and Hutter 2019), with no bias correction: the rate is warmed up instead.

autograd's own Adam has no schedule and no decoupled decay. It took half as long again on CREMA-D,
and made a worse network.
"""

import numpy as np

from streamemo.arrays import Floats

MEAN_RATE, SQUARE_RATE = 0.1, 0.01  # 1 - beta
EPSILON = 1e-6


class AdamW:
    """It changes the arrays in place."""

    def __init__(self, arrays: list[Floats], decay: float) -> None:
        self._decay = decay
        self._states = [(array, np.zeros_like(array), np.zeros_like(array)) for array in arrays]

    def step(self, gradients: list[Floats], rate: float) -> None:
        for (array, mean, square), gradient in zip(self._states, gradients, strict=True):
            mean += MEAN_RATE * (gradient - mean)
            square += SQUARE_RATE * (gradient * gradient - square)
            array -= rate * (self._decay * array + mean / (np.sqrt(square) + EPSILON))
