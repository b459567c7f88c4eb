"""Silence the tones of a telephone's keys (DTMF), which may spell a card number or a PIN."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamemo.arrays import Floats

# A key sounds one tone of each group.
LOW_HZ, HIGH_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)
TOLERANCE = 0.02  # ITU-T Q.24 has exchanges accept a tone that is 1.5% off
FRAME_S, STEP_S = 0.032, 0.008
BIN_HZ = 1 / FRAME_S
LOWEST_HZ = 300
MOST_TWIST = 10.0  # between the powers of the two tones
QUIETEST = 10 ** (-60 / 10)
# A key pressed in silence is nearly all of a frame. One pressed during speech is less, so it must
# hold still for longer. These are the least shares of the power, and for how many frames.
EVIDENCE = ((0.8, 1), (0.5, 4), (0.25, 7))
MARGIN_S = 0.06


def mute_key_tones(samples: Floats, sample_rate: int) -> Floats:
    """Returns a copy."""
    n_frame, n_step = round(FRAME_S * sample_rate), round(STEP_S * sample_rate)
    frames = sliding_window_view(np.pad(samples, (n_frame, 2 * n_frame)), n_frame)[::n_step]
    keys, shares = _likeliest_keys(frames)
    muted, n_margin = samples.copy(), round(MARGIN_S * sample_rate)
    for least_share, n_frames in EVIDENCE:
        runs = sliding_window_view(np.where(shares >= least_share, keys, -1), n_frames)
        for first in np.flatnonzero((runs[:, 0] >= 0) & (runs == runs[:, :1]).all(axis=1)):
            start, end = first * n_step - n_frame, (first + n_frames - 1) * n_step
            muted[max(start - n_margin, 0) : end + n_margin] = 0
    return muted


def _likeliest_keys(frames: Floats) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, a key's number or -1, and the share of the power that its two tones have."""
    window = np.hanning(frames.shape[1]).astype(np.float32)
    spectra = np.fft.rfft(frames * (window / window.sum()))
    power = np.square(spectra.real) + np.square(spectra.imag)
    low, low_power = _strongest_tone(power, LOW_HZ)
    high, high_power = _strongest_tone(power, HIGH_HZ)
    weaker, stronger = np.minimum(low_power, high_power), np.maximum(low_power, high_power)
    is_key = (low >= 0) & (high >= 0) & (weaker > np.maximum(stronger / MOST_TWIST, QUIETEST))
    total = power[:, round(LOWEST_HZ / BIN_HZ) :].sum(axis=1) + QUIETEST
    return np.where(is_key, low * len(HIGH_HZ) + high, -1), (low_power + high_power) / total


def _strongest_tone(power: np.ndarray, group_hz: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Which of the group each frame's peak among them is, or -1, and the power around that peak."""
    first, last = round(group_hz[0] / BIN_HZ) - 1, round(group_hz[-1] / BIN_HZ) + 1
    peaks = first + power[:, first : last + 1].argmax(axis=1)
    lobes = np.take_along_axis(power, peaks[:, None] + np.array([-1, 0, 1]), axis=1)
    # Under a Hann window, a tone's place between the bins follows from these three magnitudes.
    below, at, above = np.sqrt(lobes).T
    peaks_hz = BIN_HZ * (peaks + 2 * (above - below) / (below + 2 * at + above + QUIETEST))
    errors = np.abs(peaks_hz[:, None] / np.array(group_hz) - 1)
    return np.where(errors.min(axis=1) <= TOLERANCE, errors.argmin(axis=1), -1), lobes.sum(axis=1)
