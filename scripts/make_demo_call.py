"""Make the demo's call from Piper's public-domain John and LJSpeech voices.

    uv run --with piper-tts --with praat-parselmouth scripts/make_demo_call.py

The voices only read calmly. The caller's anger is signal processing: higher, livelier pitch and a
harder, brighter sound. It shows what the monitor displays, and says nothing about its accuracy:
each run differs, and the take that is kept is one that the default model hears as it was meant.
"""

import json
from pathlib import Path

import numpy as np
import parselmouth
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from parselmouth.praat import call as praat
from piper import PiperVoice
from scipy import signal

OUTPUT = Path(__file__).parent.parent / "streamemo" / "demo-call.ogg"
RATE = 8000
CALLER, AGENT = 0, 1  # channels
VOICES = {CALLER: "john", AGENT: "ljspeech"}
PAUSE_S = 0.55
SCRIPT = [  # who, how heated from 0 to 1, and what
    (CALLER, 0, "I am calling about an order that I placed."),
    (AGENT, 0, "How can I help?"),
    (CALLER, 0, "It was meant to arrive on Monday."),
    (CALLER, 0, "I would like to know where it is now."),
    (AGENT, 0, "It seems that it was cancelled."),
    (CALLER, 1, "Why did nobody tell me about that?"),
    (CALLER, 1, "I have been waiting for three whole weeks!"),
    (CALLER, 1, "How hard can it be to send a box?"),
    (CALLER, 1, "I want my money back right now!"),
    (AGENT, 0, "I am sorry. I will refund it today."),
    (CALLER, 0, "Thank you for your help with that."),
    (CALLER, 0, "That will be all for today."),
]


def load_voice(name):
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json"))
    )


def speak(voice, text, heat):
    rate = voice.config.sample_rate
    samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
    if heat:
        median_hz = praat(
            parselmouth.Sound(samples, rate).to_pitch(), "Get quantile", 0, 0, 0.5, "Hertz"
        )
        changed = praat(
            parselmouth.Sound(samples, rate),
            "Change gender",
            60,
            400,
            1.06,
            1.8 * median_hz,
            1.6,
            1.05,
        )
        samples = changed.values[0]
    samples = soxr.resample(samples, rate, RATE)
    if heat:
        samples = signal.lfilter([1, -0.97], [1], samples)
        samples = np.tanh(4 * samples / np.abs(samples).max())
    samples = signal.sosfilt(signal.butter(4, (250, 3500), "band", fs=RATE, output="sos"), samples)
    return (0.3 + 0.4 * heat) * samples / np.abs(samples).max()


if __name__ == "__main__":
    voices = {channel: load_voice(name) for channel, name in VOICES.items()}
    turns, captions = [], []
    for channel, heat, text in SCRIPT:
        speech = np.pad(speak(voices[channel], text, heat), round(PAUSE_S * RATE / 2))
        start_s = round(sum(map(len, turns)) / RATE, 1)
        captions.append([start_s, "Agent" if channel == AGENT else "Caller", text])
        turns.append(np.outer(speech, np.eye(2)[channel]))
    soundfile.write(OUTPUT, np.concatenate(turns), RATE, compression_level=0.3)
    lines = ",\n".join(map(json.dumps, captions))
    OUTPUT.with_suffix(".json").write_text(f"[\n{lines}\n]\n")
