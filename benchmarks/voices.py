"""Sentences in synthetic voices, over a phone line. It needs piper-tts, and caches its audio."""

import hashlib
from functools import cache

import numpy as np
import soundfile
import soxr

from streamemo.files import cache_folder
from streamemo.hub import fetch
from streamemo.training.extraction.simulated_line import SimulatedLine

RATE = 8000
VOICES = ("john", "ljspeech", "bryce", "kristin", "norman")
LINE = SimulatedLine(snr_db=30)


def spoken(text, voice):
    name = hashlib.sha256(f"{voice} {text}".encode()).hexdigest()[:16]
    path = cache_folder() / "voices" / f"{name}.wav"
    if not path.exists():
        chunks = list(_load(voice).synthesize(text))
        samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.4 * soxr.resample(samples, chunks[0].sample_rate, RATE), RATE)
    samples = np.pad(soundfile.read(path, dtype="float32")[0], RATE // 2)
    return LINE.transmit(samples, RATE, np.random.default_rng(0))[0]


@cache
def _load(voice):
    from piper_tts import PiperVoice

    stem = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    return PiperVoice.load(*(fetch("rhasspy/piper-voices", stem + end) for end in ("", ".json")))
