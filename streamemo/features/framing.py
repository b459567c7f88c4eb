"""Group arriving samples into blocks of overlapping frames."""

from collections.abc import Iterator

import numpy as np

from streamemo.arrays import Floats

HOP_S = 0.01
WINDOW_S = 0.025


class Blocks:
    """Yields arrays of shape (n_frames, frame_size), the same however the samples were cut.

    A block is held back until `spare_frames` more have come, so the last is never shorter.
    """

    def __init__(self, frame_size: int, hop: int, block_frames: int, spare_frames: int) -> None:
        self._frame_size, self._hop, self._block_frames = frame_size, hop, block_frames
        self._needed = frame_size + hop * (block_frames + spare_frames - 1)
        self._chunks: list[Floats] = []
        self._n_samples = 0

    def feed(self, samples: Floats) -> Iterator[Floats]:
        self._chunks.append(samples)
        self._n_samples += len(samples)
        while self._n_samples >= self._needed:
            frames = self.rest()
            self._chunks = [self._chunks[0][self._block_frames * self._hop :]]
            self._n_samples = len(self._chunks[0])
            yield frames[: self._block_frames]

    def rest(self) -> Floats:
        """All the frames not yet yielded."""
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]
        samples = np.ascontiguousarray(self._chunks[0], np.float32)
        shape = (1 + (len(samples) - self._frame_size) // self._hop, self._frame_size)
        return np.ndarray(shape, np.float32, samples, strides=(4 * self._hop, 4))
