"""The 16 frame-level contours of the INTERSPEECH 2009 set."""

from functools import cache

import numpy as np

from streamemo.arrays import Floats
from streamemo.features.framing import HOP_S, WINDOW_S

N_MFCC = 12
NAMES = ("zcr", "energy", "pitch", "hnr", *(f"mfcc{n + 1}" for n in range(N_MFCC)))
ZCR, ENERGY, PITCH, HNR = range(4)
MFCC = slice(4, None)

PRE_EMPHASIS = 0.97
N_BANDS = 26
LIFTER = 22
BAND_FLOOR = 1e-4  # of the frame's mean band, so that line noise in empty bands does not count

# Pitch is the peak of the normalised autocorrelation (Boersma 1993).
PITCH_WINDOW_S = 0.04  # 25 ms does not hold two periods of a low voice
LOWEST_PITCH_HZ, HIGHEST_PITCH_HZ = 65, 500
PITCH_BAND_HZ = 1500
OCTAVE_COST = 0.05  # a multiple of the period correlates as well as the period itself
VOICING_THRESHOLD = 0.55
TINY = 1e-24
NEIGHBOURS = np.array([[-1], [0], [1]])


class Contours:
    """Frames of `frame_size` samples in; an array of shape (16, n_frames) out."""

    def __init__(self, sample_rate: int) -> None:
        self.frame_size = round(PITCH_WINDOW_S * sample_rate)
        self.hop = round(HOP_S * sample_rate)
        self._rate = sample_rate
        size = round(WINDOW_S * sample_rate)
        self._first = (self.frame_size - size) // 2
        self._last = self._first + size
        self._hamming = np.hamming(size).astype(np.float32)
        self._n_fft = 1 << (size - 1).bit_length()
        self._bands = htk_mel_bands(sample_rate, self._n_fft).T.astype(np.float32)
        order = np.arange(1, N_MFCC + 1)[:, None]
        cosines = np.cos(np.pi * order * (np.arange(N_BANDS) + 0.5) / N_BANDS)
        lifter = 1 + LIFTER / 2 * np.sin(np.pi * order / LIFTER)
        self._dct = (np.sqrt(2 / N_BANDS) * lifter * cosines).astype(np.float32)

        hann = np.hanning(self.frame_size)
        self._hann = hann.astype(np.float32)
        # One lag more at each end, to interpolate a peak that lies on the limit.
        lags = np.arange(sample_rate // HIGHEST_PITCH_HZ - 1, sample_rate // LOWEST_PITCH_HZ + 2)
        self._shortest_lag = int(lags[0])
        bins = np.arange(2 * self._n_fft * PITCH_BAND_HZ // sample_rate)[:, None]
        taper = np.correlate(hann, hann, "full")[self.frame_size - 1 :]
        to_lags = np.cos(np.pi * bins * lags / self._n_fft) * taper[0] / taper[lags]
        self._to_lags = to_lags.astype(np.float32)
        self._preference = (1 - OCTAVE_COST * np.log2(lags / lags[0])).astype(np.float32)
        self._preference[[0, -1]] = 0

    def __call__(self, frames: Floats) -> Floats:
        out = np.empty((len(NAMES), len(frames)), np.float32)
        middle = frames[:, self._first : self._last]
        before = frames[:, self._first - 1 : self._last - 1]
        crossed = (middle < 0) != (before < 0)  # also by way of zero, which a quiet line often hits
        out[ZCR] = np.bitwise_count(np.packbits(crossed, axis=1)).sum(1)
        out[ZCR] /= middle.shape[1]
        out[ENERGY] = np.sqrt(np.vecdot(middle, middle) / middle.shape[1])
        out[PITCH], out[HNR] = self._pitch(frames)
        emphasised = middle - PRE_EMPHASIS * before
        bands = power_spectrum(emphasised, self._hamming, self._n_fft) @ self._bands
        bands += BAND_FLOOR / N_BANDS * bands.sum(1, keepdims=True) + TINY
        out[MFCC] = self._dct @ np.log(bands).T
        return out

    def _pitch(self, frames: Floats) -> tuple[Floats, Floats]:
        """Pitch in Hz (0 where unvoiced), and the harmonics-to-noise ratio in dB."""
        power = power_spectrum(frames, self._hann, 2 * self._n_fft, len(self._to_lags))
        power[:, :3] = 0  # an offset or mains hum is not a voice
        correlation = power @ self._to_lags
        peak = (correlation * self._preference).argmax(1).clip(1, correlation.shape[1] - 2)
        at = peak + np.arange(0, correlation.size, correlation.shape[1])
        left, top, right = correlation.take(at + NEIGHBOURS) / (power.sum(1) + TINY)
        shift = (0.5 * (right - left) / np.maximum(2 * top - left - right, 1e-6)).clip(-0.5, 0.5)
        harmonic = (top + 0.25 * (right - left) * shift).clip(0.01, 0.999)
        pitch = (harmonic > VOICING_THRESHOLD) * self._rate / (self._shortest_lag + peak + shift)
        return pitch, 10 * np.log10(harmonic / (1 - harmonic))


contours_for = cache(Contours)


def power_spectrum(frames: Floats, window: Floats, n_fft: int, n_bins: int | None = None) -> Floats:
    """Shape (n_frames, n_bins), in float32, scaled by 1 / n_fft²."""
    padded = np.zeros((len(frames), n_fft), np.float32)
    np.multiply(frames, window, out=padded[:, : len(window)])
    # With the default `norm`, NumPy transforms float32 in double precision, far more slowly.
    magnitude = np.abs(np.fft.rfft(padded, norm="forward")[:, :n_bins])
    return np.square(magnitude, out=magnitude)


def htk_mel_bands(sample_rate: int, n_fft: int) -> Floats:
    """librosa's HTK filter bank, which takes longer to import than `listen` takes to start."""
    mels = np.linspace(0, np.log1p(sample_rate / 2 / 700), N_BANDS + 2)
    edges_hz, bins_hz = 700 * np.expm1(mels), np.fft.rfftfreq(n_fft, 1 / sample_rate)
    return np.array([np.interp(bins_hz, edges_hz[n : n + 3], [0, 1, 0]) for n in range(N_BANDS)])
