"""Fill the hole that a lost packet leaves, so that it is not heard as a break in the voice."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamemo.arrays import Floats

HISTORY_S = 0.03
LONGEST_LOSS_S = 0.13  # a longer repeat would be a buzz, not a voice


def conceal(history: Floats, n_samples: int) -> Floats:
    """Continue the last `HISTORY_S` of audio by repeating its pitch period, as G.711's
    Appendix I does."""
    half = len(history) // 2
    if half < 8:
        return np.zeros(n_samples, np.float32)
    earlier = sliding_window_view(history, half)[: -half // 3]
    likeness = earlier @ history[-half:] / np.sqrt(np.vecdot(earlier, earlier) + 1e-12)
    return np.resize(history[int(likeness.argmax()) + half :], n_samples)
