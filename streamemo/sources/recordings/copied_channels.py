"""Tell two sides of a call from one mix that was copied to both channels."""

import numpy as np

from streamemo.arrays import Floats
from streamemo.sources.recordings.reader_output import Block

WINDOW_S = 0.25
QUIETEST_POWER = 10 ** (-55 / 10)
# A copy may be inverted, a little late, quieter, and changed by a lossy codec. Talk that only leaks
# from one side to the other is far quieter.
LEAST_CORRELATION, MOST_POWER_RATIO = 0.85, 16.0
LAGS = (0, 1, -1, 2, -2, 3, -3)  # in samples at 8 kHz
LONGEST_BEEP = 3  # windows. A recorder may add its warning tone to one channel


class ChannelComparison:
    """Counts the windows with sound in which two channels are the same."""

    def __init__(self) -> None:
        self.same_s = 0.0
        self.differ = False  # nothing that follows can change this
        self._different_s = 0.0
        self._n_in_a_row = 0
        self._rest = np.zeros((0, 2), np.float32)

    @property
    def are_copies(self) -> bool:
        return not self.differ and self.same_s > 2 * self._different_s

    def add(self, block: Block) -> None:
        if block.n_channels != 2:
            return
        samples = np.concatenate((self._rest, block.samples()))
        size = round(WINDOW_S * block.format.sample_rate)
        whole = len(samples) - len(samples) % size
        self._rest = samples[whole:]
        for window in samples[:whole].reshape(-1, size, 2):
            with np.errstate(all="ignore"):  # damaged floats
                left, right = (channel - channel.mean() for channel in window.T)
                is_same = _is_same(left, right, block.format.sample_rate)
            self.same_s += WINDOW_S * bool(is_same)
            self._different_s += WINDOW_S * (is_same is False)
            self._n_in_a_row = self._n_in_a_row + 1 if is_same is False else 0
            if self._n_in_a_row > LONGEST_BEEP:
                self.differ = True
                return


def _is_same(left: Floats, right: Floats, sample_rate: int) -> bool | None:
    """None if both are silent."""
    weaker, stronger = sorted((left @ left, right @ right))
    if not stronger > QUIETEST_POWER * len(left):
        return None
    least = LEAST_CORRELATION * np.sqrt(weaker * stronger)
    shifted = (np.roll(right, lag * sample_rate // 8000) if lag else right for lag in LAGS)
    return bool(stronger < MOST_POWER_RATIO * weaker) and any(
        abs(left @ x) > least for x in shifted
    )
