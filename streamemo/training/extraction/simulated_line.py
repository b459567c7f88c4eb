"""Make studio clips sound like calls."""

import io
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import soundfile
import soxr
from scipy import signal

from streamemo.arrays import Floats
from streamemo.training.extraction import effects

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
    keeps_tempo: bool = False
    reverberation_s: float = 0.0
    direct_db: float = 10.0  # the direct sound over the reverberation
    tone_db: tuple[float, ...] = (0.0, 0.0)
    compression: float = 0.0
    snr_db: float | None = None
    noise_colour: float = 0.0
    suppression_db: float = 0.0
    gate_db: float = 0.0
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
        if self.keeps_tempo:
            x = effects.change_tempo(x, new_rate, 1 / self.speed)
        if self.reverberation_s:
            x = effects.reverberate(x, new_rate, self.reverberation_s, self.direct_db, rng)
        if any(self.tone_db):
            x = effects.equalise(x, self.tone_db)
        if self.compression:
            x = effects.compress(x, new_rate, self.compression)
        if self.snr_db is not None:
            x = effects.add_noise(x, self.snr_db, self.noise_colour, rng)
        if self.suppression_db:
            x = effects.suppress_noise(x, new_rate, self.suppression_db)
        if self.gate_db:
            x = effects.gate(x, new_rate, self.gate_db)
        if self.band_hz:
            x = signal.sosfilt(_band_filter(self.band_hz, self.band_order), x)
        x = (x * 10 ** (self.peak_db / 20) / (np.abs(x).max() + 1e-9)).clip(-0.999, 0.999)
        if rng.random() < self.fragments:
            x = effects.cut_fragment(x, new_rate, rng)
        return transcode(x, new_rate, self.codec) if self.codec else x.astype(np.float32), new_rate


def random_line(rng: np.random.Generator, *, harsh: bool, telephone: bool = True) -> SimulatedLine:
    """A new voice on another good line or, if `harsh`, in a room and on a poor one."""

    def sometimes(chance: float, low: float, high: float) -> float:
        return rng.uniform(low, high) if harsh and rng.random() < chance else 0.0

    codec = str(rng.choice(list(CODECS), p=[share for *_, share in CODECS.values()]))
    tilt = rng.normal(0, 4) * np.linspace(-1, 1, 7)
    is_high = rng.random() < 0.2
    return SimulatedLine(
        speed=rng.uniform(1.15, 1.4) if is_high else rng.uniform(0.88, 1.12),
        keeps_tempo=is_high,
        reverberation_s=sometimes(0.4, 0.15, 0.7),
        direct_db=rng.uniform(0, 15),
        tone_db=tuple((tilt + rng.normal(0, 2.5, 7)) * (1 if harsh else 0.4)),
        compression=sometimes(0.4, 0.2, 0.7),
        snr_db=sometimes(0.55, 12, 40) or None,
        noise_colour=rng.uniform(0, 0.95),
        suppression_db=sometimes(0.35, 25, 50),
        gate_db=sometimes(0.3, 12, 30),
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
