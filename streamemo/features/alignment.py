"""Make an extractor's frames fall on the same samples, wherever the stream happened to start."""

from typing import TYPE_CHECKING

import numpy as np

from streamemo.arrays import Floats

if TYPE_CHECKING:
    from streamemo.features import Extractor

SEARCHED_S = 2.0


class Aligned:
    """Drops the first few samples, so that a stride begins at the loudest one near the start."""

    def __init__(self, extractor: Extractor, sample_rate: int, stride_s: float) -> None:
        self._extractor = extractor
        self._n_searched, self._stride = (round(s * sample_rate) for s in (SEARCHED_S, stride_s))
        self._first: list[Floats] = []
        self._n_fed = 0

    def feed(self, samples: Floats) -> None:
        if self._n_fed >= self._n_searched:
            self._extractor.feed(samples)
            return
        self._first.append(samples)
        self._n_fed += len(samples)
        if self._n_fed >= self._n_searched:
            self._align()

    def finish(self) -> Floats:
        if self._first:
            self._align()
        return self._extractor.finish()

    def _align(self) -> None:
        samples, self._first = np.concatenate(self._first), []
        loudest = int(np.abs(samples[: self._n_searched]).argmax())
        self._extractor.feed(samples[loudest % self._stride :])
