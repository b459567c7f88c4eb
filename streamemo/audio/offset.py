"""Remove a line's DC offset, which would otherwise pass for noise as loud as the speech."""

import numpy as np

from streamemo.arrays import Floats

MEMORY_FRAMES = 64
# Speech itself has a small mean. Only more than that is removed, so that clean audio is untouched.
LEAST_OFFSET, LEAST_SHARE_OF_POWER = 5e-4, 1e-3


class OffsetRemover:
    def __init__(self) -> None:
        self.offset = 0.0  # that was taken from the latest frame
        self._mean = self._power = 0.0
        self._n_frames = 0

    def remove(self, frames: Floats) -> Floats:
        """Changes the frames in place, and returns the power that each is left with."""
        size, offsets = frames.shape[1], []
        powers: Floats = np.vecdot(frames, frames) / size
        mean, power, n = self._mean, self._power, self._n_frames
        for total, frame_power in zip(frames.sum(axis=1).tolist(), powers.tolist(), strict=True):
            n += n < MEMORY_FRAMES
            mean += (total / size - mean) / n
            power += (frame_power - power) / n
            matters = abs(mean) > LEAST_OFFSET and mean * mean > LEAST_SHARE_OF_POWER * power
            offsets.append(mean if matters else 0.0)
        self._mean, self._power, self._n_frames, self.offset = mean, power, n, offsets[-1]
        if any(offsets):
            frames -= np.array(offsets, np.float32)[:, None]
            powers = np.vecdot(frames, frames) / size
        return powers
