"""Synthetic sounds that reach a phone line and are not speech, to train the speech check."""

import numpy as np
from scipy import signal

RATE = 8000
LENGTH_S = 8
TIME = np.arange(RATE * LENGTH_S) / RATE
# Ringback, busy and dial tones of North America, Europe, Britain and Japan; fax and warning tones.
CALL_TONES_HZ = [
    (440, 480),
    (425,),
    (400, 450),
    (400, 416),
    (480, 620),
    (350, 440),
    (1100,),
    (2100,),
]


def _sines(frequencies_hz, time=TIME):
    return sum(np.sin(2 * np.pi * hz * time) for hz in frequencies_hz)


def _in_a_row(make, rng):
    sound = np.zeros(0)
    while len(sound) < len(TIME):
        sound = np.concatenate((sound, make(rng)))
    return sound[: len(TIME)]


def call_tones(rng):
    on_s, off_s = rng.choice([0.25, 0.4, 0.5, 1, 2]), rng.choice([0.2, 0.5, 1])
    return _sines(CALL_TONES_HZ[rng.integers(len(CALL_TONES_HZ))]) * (TIME % (on_s + off_s) < on_s)


def key_tones(rng):
    def key(rng):
        pair = rng.choice([697, 770, 852, 941]), rng.choice([1209, 1336, 1477])
        return np.pad(_sines(pair, TIME[: rng.integers(500, 2400)]), (0, rng.integers(300, 2500)))

    return _in_a_row(key, rng)


def typing(rng):
    ring = signal.iirpeak(rng.uniform(300, 3000), rng.uniform(1, 8), fs=RATE)

    def click(rng):
        time = TIME[: rng.integers(400, 2400)]
        burst = rng.standard_normal(len(time)) * np.exp(-time * rng.uniform(30, 300))
        return rng.uniform(0.2, 1) * signal.lfilter(*ring, burst)

    return _in_a_row(click, rng)


def rushing(rng):
    """Breath, wind, rustling and passing traffic."""
    low_hz = rng.uniform(60, 1200)
    band = signal.butter(2, [low_hz, min(low_hz * rng.uniform(1.5, 8), 3900)], "band", fs=RATE)
    swell = signal.resample(rng.standard_normal(rng.integers(6, 80)), len(TIME))
    return signal.lfilter(*band, rng.standard_normal(len(TIME))) * np.exp(1.5 * swell)


def music(rng):
    """Chords and a tune on one made-up instrument."""
    overtones = rng.random(8) * np.arange(1, 9) ** -rng.uniform(0.5, 2.5)
    fade, beat, vibrato = rng.uniform(0, 8), rng.integers(1200, 4000), rng.choice([0, 0.005])
    key_hz = rng.uniform(130, 330)

    def note(rng):
        time = TIME[: beat * rng.integers(1, 3)]
        hz = key_hz * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 11, 12, 16, 19]) / 12)
        phase = 2 * np.pi * hz * (time + vibrato * np.sin(35 * time) / 35)
        partials = (a * np.sin(n * phase) for n, a in enumerate(overtones, 1) if n * hz < RATE / 2)
        return sum(partials) * np.exp(-fade * time) * np.minimum(time * 100, 1)

    voices = sum(_in_a_row(note, rng) for _ in range(rng.integers(1, 4)))
    return voices + rng.choice([0, 2]) * typing(rng)


KINDS = (call_tones, key_tones, typing, rushing, music)
