"""What rooms, handsets and other voices do to speech. Each takes mono samples."""

import contextlib

import av
import av.filter
import numpy as np
from scipy import signal

from streamemo.arrays import Floats


def change_tempo(x: Floats, rate: int, tempo: float) -> Floats:
    """Faster or slower speech at the same pitch."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=rate, format="flt", layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(tempo)), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(x[None].astype(np.float32), "flt", "mono")
    frame.sample_rate = rate
    graph.push(frame)
    graph.push(None)
    parts = []
    with contextlib.suppress(av.EOFError):
        while isinstance(changed := graph.pull(), av.AudioFrame):
            parts.append(changed.to_ndarray()[0])
    return np.concatenate(parts)


def reverberate(
    x: Floats, rate: int, duration_s: float, direct_db: float, rng: np.random.Generator
) -> Floats:
    """The impulse response is the direct sound, and then noise that falls by 60 dB."""
    n = round(duration_s * rate)
    response = rng.standard_normal(n) * np.logspace(0, -3, n)
    response[: rate // 300] = 0
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    heard: Floats = signal.fftconvolve(x, response)[: len(x) + rate // 5]
    return heard


def equalise(x: Floats, gains_db: tuple[float, ...]) -> Floats:
    """The gains are evenly spaced in frequency."""
    points = np.linspace(0, 1, len(gains_db))
    return np.convolve(x, signal.firwin2(33, points, 10 ** (np.array(gains_db) / 20)), "same")


def compress(x: Floats, rate: int, amount: float) -> Floats:
    """Even out the loudness, as a handset's gain control does. An amount of 1 flattens it."""
    power = _smoothed_power(x, rate, 0.08)
    compressed: Floats = x * (power + 0.02 * power.max() + 1e-12) ** (-amount / 2)
    return compressed


def add_noise(x: Floats, snr_db: float, colour: float, rng: np.random.Generator) -> Floats:
    """`colour` is the pole of the noise's low-pass filter."""
    noise = signal.lfilter([1], [1, -colour], rng.standard_normal(len(x)))
    noisy: Floats = x + noise * x.std() / noise.std() * 10 ** (-snr_db / 20)
    return noisy


def suppress_noise(x: Floats, rate: int, below_db: float) -> Floats:
    """Take out whatever is this far below the strongest harmonic, as a noise suppressor does."""
    size = rate // 32
    spectra = signal.stft(x, nperseg=size)[2]
    power = np.abs(spectra) ** 2
    spectra *= power / (power + power.max() * 10 ** (-below_db / 10) + 1e-20)
    suppressed: Floats = signal.istft(spectra, nperseg=size)[1][: len(x)]
    return suppressed


def gate(x: Floats, rate: int, below_db: float) -> Floats:
    """Silence the moments that are this far below the loudest, as a noise gate does."""
    power = _smoothed_power(x, rate, 0.015)
    gated: Floats = x * np.minimum(power / (power.max() * 10 ** (-below_db / 10) + 1e-20), 1)
    return gated


def cut_fragment(x: Floats, rate: int, rng: np.random.Generator) -> Floats:
    """Up to a second around a loud moment, between two silences."""
    half = round(rng.uniform(0.2, 0.5) * rate)
    centre = np.searchsorted(np.cumsum(x * x), rng.uniform(0.1, 0.9) * (x @ x))
    return np.pad(x[max(centre - half, 0) : centre + half], rate // 5)


def _smoothed_power(x: Floats, rate: int, memory_s: float) -> Floats:
    step = 1 / (memory_s * rate)
    power: Floats = signal.lfilter([step], [1, step - 1], x * x)
    return power
