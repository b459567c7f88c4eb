"""How loud a channel has been, moment by moment. Nothing else of its sound is kept."""

from array import array

import numpy as np
from numpy.typing import ArrayLike

from streamemo.arrays import Floats
from streamemo.audio.codecs import to_float32
from streamemo.audio.segmenter import FRAME_S, SILENCE_DB

REMEMBERED_FRAMES = 60_000  # half an hour, since a recording's channels may be read far apart
LONGEST_WAIT_S = 1.0  # samples are measured together, which costs far less than packet by packet


class Levels:
    """The level of each frame of the channel's timeline."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._waiting: list[np.ndarray] = []
        self._n_waiting = 0
        self._position_s = 0.0  # of the first waiting sample
        self._levels_db = array("f")
        self._first_frame = 0

    def feed(self, samples: ArrayLike) -> None:
        """One channel: floats with full scale at 1, or an array of signed integers."""
        self._waiting.append(np.array(to_float32(np.ravel(samples))))
        self._n_waiting += len(self._waiting[-1])
        if self._n_waiting > LONGEST_WAIT_S * self._rate:
            self._measure()

    def gap(self, duration_s: float) -> None:
        """Time with no samples, which counts as silence."""
        self._measure()
        self._position_s += self._n_waiting / self._rate + duration_s
        self._waiting, self._n_waiting = [], 0

    def set_sample_rate(self, sample_rate: int) -> None:
        self.gap(0.0)
        self._rate = sample_rate

    def from_time(self, start_s: float, n_frames: int) -> Floats:
        """The levels of that many frames. Those that are not known count as silence."""
        first = round(start_s / FRAME_S)
        if first + n_frames > self._first_frame + len(self._levels_db):
            self._measure()
        first -= self._first_frame
        known = self._levels_db[max(first, 0) : max(first + n_frames, 0)]
        levels = np.full(n_frames, SILENCE_DB, np.float32)
        levels[max(-first, 0) :][: len(known)] = known
        return levels

    def _measure(self) -> None:
        size = round(FRAME_S * self._rate)
        if not (n_frames := self._n_waiting // size):
            return
        samples = np.concatenate(self._waiting)
        with np.errstate(all="ignore"):
            powers = samples[: n_frames * size].reshape(n_frames, size).var(axis=1)
        fresh = 10 * np.log10(np.where(np.isfinite(powers), powers, 0) + 1e-10)
        self._store(round(self._position_s / FRAME_S), fresh.tolist())
        self._waiting, self._n_waiting = [samples[n_frames * size :]], len(samples) % size
        self._position_s += n_frames * size / self._rate

    def _store(self, frame: int, levels_db: list[float]) -> None:
        n_forgotten = max(frame - REMEMBERED_FRAMES - self._first_frame, 0)
        self._first_frame += n_forgotten
        del self._levels_db[:n_forgotten], self._levels_db[frame - self._first_frame :]
        self._levels_db.extend([SILENCE_DB] * (frame - self._first_frame - len(self._levels_db)))
        self._levels_db.extend(levels_db)
