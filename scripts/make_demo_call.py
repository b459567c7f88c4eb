"""Make the demo's calls from Piper's public-domain John and LJSpeech voices.

    uv run --with piper-tts --with praat-parselmouth scripts/make_demo_call.py NAME

NAME is demo-call or demo-cold-call.
The voices only read calmly. The caller's anger is signal processing: higher, livelier pitch and a
harder, brighter sound. It shows what the monitor displays, and says nothing about its accuracy:
each run differs, and the take that is kept is one that the default model hears as it was meant.
"""

import json
import sys
from pathlib import Path

import numpy as np
import parselmouth
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from parselmouth.praat import call as praat
from piper_tts import PiperVoice
from scipy import signal

PACKAGE = Path(__file__).parent.parent / "streamemo"
RATE = 8000
CALLER, AGENT = 0, 1  # channels
VOICES = {CALLER: "john", AGENT: "ljspeech"}
PAUSE_S = 0.55
HEATED = [  # who, how heated from 0 to 1, and what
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
COLD = [
    (CALLER, 0, "Good morning. My bill is wrong again."),
    (AGENT, 0, "What is your account number?"),
    (CALLER, 0, "It is four, seven, two, nine, five."),
    (AGENT, 0, "I am afraid that the charge stands."),
    (CALLER, 0, "I see. Then I will take my business elsewhere."),
    (CALLER, 0, "Kindly put me through to whoever is in charge."),
    (AGENT, 0, "One moment, please, while I see who is free."),
]
SCRIPTS = {"demo-call": HEATED, "demo-cold-call": COLD}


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
    output, turns, captions = PACKAGE / f"{sys.argv[1]}.ogg", [], []
    for channel, heat, text in SCRIPTS[sys.argv[1]]:
        speech = np.pad(speak(voices[channel], text, heat), round(PAUSE_S * RATE / 2))
        start_s = round(sum(map(len, turns)) / RATE, 1)
        captions.append([start_s, "Agent" if channel == AGENT else "Caller", text])
        turns.append(np.outer(speech, np.eye(2)[channel]))
    soundfile.write(output, np.concatenate(turns), RATE, compression_level=0.3)
    lines = ",\n".join(map(json.dumps, captions))
    output.with_suffix(".json").write_text(f"[\n{lines}\n]\n")
