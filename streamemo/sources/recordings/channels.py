"""Tell two sides of a call from one mix that was copied to both channels."""

import numpy as np

from streamemo.sources.recordings.pieces import Block

WINDOW_S = 0.25
QUIETEST_POWER = 10 ** (-55 / 10)
# Of the channels' power, the most that their difference has if one is a copy. It allows for a
# lossy codec, and for a copy that is 6 dB quieter.
COPY_RESIDUE = 0.21
ENOUGH_DIFFERENT = 4  # windows
SAME_FOR_EACH_DIFFERENT = 10


class ChannelComparison:
    """Counts the windows with sound in which two channels are the same, or the same inverted."""

    def __init__(self) -> None:
        self.same_s = 0.0
        self._n_different = 0
        self._rest = np.zeros((0, 2), np.float32)

    @property
    def differ(self) -> bool:
        """Nothing that follows can change this."""
        return self._n_different >= ENOUGH_DIFFERENT

    @property
    def are_copies(self) -> bool:
        n_same = self.same_s / WINDOW_S
        return not self.differ and n_same > SAME_FOR_EACH_DIFFERENT * self._n_different

    def add(self, block: Block) -> None:
        if block.n_channels != 2:
            return
        samples = np.concatenate((self._rest, block.samples()))
        size = round(WINDOW_S * block.format.sample_rate)
        whole = len(samples) - len(samples) % size
        self._rest = samples[whole:]
        with np.errstate(all="ignore"):  # damaged floats
            left, right = np.ascontiguousarray(samples[:whole].T).reshape(2, -1, size)
            left, right = left - left.mean(1, keepdims=True), right - right.mean(1, keepdims=True)
            energy = np.vecdot(left, left) + np.vecdot(right, right)
            same = energy - 2 * np.abs(np.vecdot(left, right)) < COPY_RESIDUE * energy
        audible = energy > QUIETEST_POWER * size
        self.same_s += WINDOW_S * int((audible & same).sum())
        self._n_different += int((audible & ~same).sum())
