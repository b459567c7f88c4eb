"""The two papers' feature sets, `is09` and `mfcc14`: statistics of the same contours."""

from collections.abc import Callable

import numpy as np

from streamemo.arrays import Floats
from streamemo.features import contours
from streamemo.features.contours import ENERGY, MFCC, PITCH, TINY
from streamemo.features.framing import Blocks

BLOCK_FRAMES = 100
STATISTICS = (
    "mean",
    "std",
    "skewness",
    "kurtosis",
    "min",
    "max",
    "range",
    "min_position",
    "max_position",
    "slope",
    "offset",
    "fit_error",
)
IS09_NAMES = tuple(
    f"{contour}{delta}.{statistic}"
    for delta in ("", ".delta")
    for contour in contours.NAMES
    for statistic in STATISTICS
)
MFCC14_NAMES = tuple(f"{name}.mean" for name in (*contours.NAMES[MFCC], "pitch", "energy"))


class ContourExtractor:
    """Computes the contours as audio arrives, and summarises them when the utterance ends."""

    def __init__(self, summarise: Callable[[Floats], Floats], sample_rate: int) -> None:
        self._contours = contours.contours_for(sample_rate)
        self._blocks = Blocks(self._contours.frame_size, self._contours.hop, BLOCK_FRAMES, 10)
        self._summarise = summarise
        self._done: list[Floats] = []

    def feed(self, samples: Floats) -> None:
        self._done.extend(map(self._contours, self._blocks.feed(samples)))

    def finish(self) -> Floats:
        tracks = np.concatenate([*self._done, self._contours(self._blocks.rest())], axis=1)
        tracks[ENERGY] /= tracks[ENERGY].max() + TINY  # the only contour that depends on level
        return self._summarise(tracks)


def is09(tracks: Floats) -> Floats:
    """Twelve statistics of each contour, smoothed over three frames, and of its delta."""
    padded = _extend(tracks, 1)
    smooth = (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) / 3
    padded = _extend(smooth, 2)
    delta = (padded[:, 3:-1] - padded[:, 1:-3] + 2 * (padded[:, 4:] - padded[:, :-4])) / 10
    return statistics(np.concatenate((smooth, delta))).ravel()


def mfcc14(tracks: Floats) -> Floats:
    """The means of 12 MFCCs, of pitch where there is one, and of log energy."""
    pitch = tracks[PITCH].sum() / max(np.count_nonzero(tracks[PITCH]), 1)
    log_energy = 2 * np.log(tracks[ENERGY] + 1e-3).mean()
    return np.array([*tracks[MFCC].mean(1), pitch, log_energy], np.float32)


def statistics(tracks: Floats) -> Floats:
    """`STATISTICS` of each row: shape (n_tracks, n_frames) to (n_tracks, 12)."""
    n_frames = tracks.shape[1]
    mean = tracks.sum(1) / n_frames
    centred = tracks - mean[:, None]
    variance = np.vecdot(centred, centred) / n_frames
    deviation = np.sqrt(variance)
    standard = centred / (deviation + 1e-6)[:, None]
    squared = standard * standard
    low, high = tracks.min(1), tracks.max(1)
    middle = (n_frames - 1) / 2
    time = np.arange(n_frames, dtype=np.float32) - middle
    spread = time @ time
    slope = centred @ time / spread
    columns = (
        mean,
        deviation,
        np.vecdot(squared, standard) / n_frames,
        np.vecdot(squared, squared) / n_frames,
        low,
        high,
        high - low,
        tracks.argmin(1) / (n_frames - 1),
        tracks.argmax(1) / (n_frames - 1),
        slope,
        mean - slope * middle,
        variance - slope * slope * spread / n_frames,
    )
    return np.array(columns, np.float32).T


def _extend(tracks: Floats, n_frames: int) -> Floats:
    """Repeat the first and last frames. `np.pad` does the same, several times more slowly."""
    return np.concatenate([tracks[:, :1]] * n_frames + [tracks] + [tracks[:, -1:]] * n_frames, 1)
