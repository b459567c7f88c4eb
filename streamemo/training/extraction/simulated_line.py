"""Make studio clips sound like calls."""

import io
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import soundfile
import soxr
from scipy import signal

from streamemo.arrays import Floats

PHONE_RATE = 8000
PACKET_S = 0.02
# soundfile's container and encoding for each codec, and how often a random line has it.
CODECS = {
    "mulaw": ("WAV", "ULAW", 0.4),
    "alaw": ("WAV", "ALAW", 0.25),
    "gsm": ("WAV", "GSM610", 0.2),
    "adpcm": ("WAV", "G721_32", 0.07),
    "opus": ("OGG", "OPUS", 0.08),
}


@dataclass(frozen=True)
class SimulatedLine:
    """A speaker's whole path to the monitor. The defaults are a clean G.711 phone line."""

    speed: float = 1.0  # moves pitch and formants, so it makes a new voice
    reverberation_s: float = 0.0
    direct_db: float = 10.0  # the direct sound over the reverberation
    tone_db: tuple[float, ...] = (0.0, 0.0)  # gains, evenly spaced in frequency
    compression: float = 0.0  # of loudness, as a handset's gain control does it; 1 flattens it
    snr_db: float | None = None
    noise_colour: float = 0.0  # the pole of the noise's low-pass filter
    band_hz: tuple[float, float] | None = (250, 3500)
    band_order: int = 4
    peak_db: float = -6.0
    codec: str | None = "mulaw"
    packet_loss: float = 0.0
    fragments: float = 0.0  # the share of clips cut down to a word or two

    def transmit(self, samples: Floats, rate: int, rng: np.random.Generator) -> tuple[Floats, int]:
        """The samples as they arrive, and their rate. Packets are lost later, by the frontend."""
        new_rate = PHONE_RATE if self.band_hz else rate
        x = soxr.resample(samples, rate * self.speed, new_rate)
        if len(x) < new_rate // 10:
            return x, new_rate
        if self.reverberation_s:
            x = signal.fftconvolve(x, self._room(new_rate, rng))[: len(x) + new_rate // 5]
        if any(self.tone_db):
            points = np.linspace(0, 1, len(self.tone_db))
            x = np.convolve(
                x, signal.firwin2(33, points, 10 ** (np.array(self.tone_db) / 20)), "same"
            )
        if self.compression:
            power = signal.lfilter([100 / new_rate / 8], [1, 100 / new_rate / 8 - 1], x * x)
            x = x * (power + 0.02 * power.max() + 1e-12) ** (-self.compression / 2)
        if self.snr_db is not None:
            noise = signal.lfilter([1], [1, -self.noise_colour], rng.standard_normal(len(x)))
            x = x + noise * x.std() / noise.std() * 10 ** (-self.snr_db / 20)
        if self.band_hz:
            x = signal.sosfilt(_band_filter(self.band_hz, self.band_order), x)
        x = (x * 10 ** (self.peak_db / 20) / (np.abs(x).max() + 1e-9)).clip(-0.999, 0.999)
        if rng.random() < self.fragments:
            x = _fragment(x, new_rate, rng)
        return transcode(x, new_rate, self.codec) if self.codec else x.astype(np.float32), new_rate

    def _room(self, rate: int, rng: np.random.Generator) -> Floats:
        """An impulse response: the direct sound, then noise that falls by 60 dB."""
        n = round(self.reverberation_s * rate)
        response: Floats = rng.standard_normal(n) * np.logspace(0, -3, n)
        response[: rate // 300] = 0
        response *= 10 ** (-self.direct_db / 20) / np.linalg.norm(response)
        response[0] = 1
        return response


def random_line(rng: np.random.Generator, *, harsh: bool, telephone: bool = True) -> SimulatedLine:
    """A new voice on another good line or, if `harsh`, in a room and on a poor one."""

    def sometimes(chance: float, low: float, high: float) -> float:
        return rng.uniform(low, high) if harsh and rng.random() < chance else 0.0

    codec = str(rng.choice(list(CODECS), p=[share for *_, share in CODECS.values()]))
    tilt = rng.normal(0, 4) * np.linspace(-1, 1, 7)
    return SimulatedLine(
        speed=rng.uniform(0.88, 1.12),
        reverberation_s=sometimes(0.4, 0.15, 0.7),
        direct_db=rng.uniform(0, 15),
        tone_db=tuple((tilt + rng.normal(0, 2.5, 7)) * (1 if harsh else 0.4)),
        compression=sometimes(0.4, 0.2, 0.7),
        snr_db=sometimes(0.55, 12, 40) or None,
        noise_colour=rng.uniform(0, 0.95),
        band_hz=(rng.uniform(60, 350), rng.uniform(3200, 3900)) if telephone else None,
        band_order=int(rng.choice([2, 4, 8])) if harsh else 4,
        peak_db=rng.uniform(-24, 3 if harsh else 0),
        codec=(codec if harsh else "mulaw") if telephone else None,
        packet_loss=sometimes(0.3, 0.01, 0.05),
        fragments=0.15 * harsh,
    )


def transcode(samples: Floats, rate: int, codec: str) -> Floats:
    container, encoding, _ = CODECS[codec]
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, encoding, format=container)
    buffer.seek(0)
    decoded: Floats = soundfile.read(buffer, len(samples), dtype="float32")[0]
    return decoded


@lru_cache
def _band_filter(band_hz: tuple[float, float], order: int) -> Floats:
    sections: Floats = signal.butter(order, band_hz, "bandpass", fs=PHONE_RATE, output="sos")
    return sections


def _fragment(x: Floats, rate: int, rng: np.random.Generator) -> Floats:
    """Up to a second around a loud moment, between two silences."""
    half = round(rng.uniform(0.2, 0.5) * rate)
    centre = np.searchsorted(np.cumsum(x * x), rng.uniform(0.1, 0.9) * (x @ x))
    return np.pad(x[max(centre - half, 0) : centre + half], rate // 5)
