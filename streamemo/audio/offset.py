"""Remove a line's DC offset, which would otherwise pass for noise as loud as the speech."""

import numpy as np

from streamemo.arrays import Floats

MEMORY_FRAMES = 64
# Speech itself has a small mean. Only more than that is removed, so that clean audio is untouched.
LEAST_OFFSET, LEAST_SHARE_OF_POWER = 5e-4, 1e-3


class OffsetRemover:
    def __init__(self, frame_size: int) -> None:
        self.offset = 0.0  # that was taken from the latest frame
        self._ones = np.ones(frame_size, np.float32)
        self._sum = self._energy = 0.0  # of a frame, on average
        self._n_frames = 0

    def remove(self, frames: Floats) -> list[float]:
        """Changes the frames in place, and returns the energy that each is left with."""
        size, offsets = len(self._ones), []
        energies: list[float] = np.vecdot(frames, frames).tolist()
        sums = np.vecdot(frames, self._ones).tolist()
        total, energy, n = self._sum, self._energy, self._n_frames
        for frame_sum, frame_energy in zip(sums, energies, strict=True):
            n += n < MEMORY_FRAMES
            total += (frame_sum - total) / n
            energy += (frame_energy - energy) / n
            mean = total / size
            matters = abs(mean) > LEAST_OFFSET and mean * total > LEAST_SHARE_OF_POWER * energy
            offsets.append(mean if matters else 0.0)
        self._sum, self._energy, self._n_frames, self.offset = total, energy, n, offsets[-1]
        if any(offsets):
            frames -= np.array(offsets, np.float32)[:, None]
            energies = np.vecdot(frames, frames).tolist()
        return energies
