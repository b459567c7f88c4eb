"""Transcribe passages with faster-whisper, on the CPU.

Whisper was trained on windows of 30 s, and a whole one costs seven times as much as a typical
passage needs. So it gets only a little silence after the speech. Its decoder would then miss the
end and repeat itself, so it also gets the encoding of a long silence, which is made only once.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
from ctranslate2 import StorageView
from faster_whisper import WhisperModel
from faster_whisper.tokenizer import Tokenizer

from streamemo.arrays import Floats
from streamemo.errors import ModelError
from streamemo.words.passages import Passage
from streamemo.words.sentences import has_loop

RATE, WINDOW_S = 16_000, 30
# Several passages come at once only when a queue has formed. Less silence is then worth its errors.
SILENCE_S, HURRIED_SILENCE_S = 5.0, 0.7
# A window has 1,500 states. The decoder gets this many of silence, and this many in all, at least.
FEWEST_SILENT_STATES, FEWEST_STATES = 100, 400
FIRST_SILENT_STATE = 300
TOKENS_PER_S, SPARE_TOKENS = 12, 24
# Past either of these, the text is likelier to be invented than heard.
MOST_NO_SPEECH, LEAST_LOG_PROBABILITY = 0.6, -1.2


class Whisper:
    def __init__(self, folder: Path, language: str, n_threads: int = 1) -> None:
        if "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("found", ()):
            os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")  # it would stop at AVX2
        os.environ.setdefault("CT2_CPU_ALLOCATOR_CACHE_MB", "0")  # few of its sizes come twice
        try:
            model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=n_threads)
        except Exception as error:  # each of its libraries raises its own
            raise ModelError(f"cannot load the words model in {folder}: {error}") from error
        if language not in model.supported_languages:
            fix = "" if model.model.is_multilingual else ": it has only English"
            raise ModelError(f"the words model does not know the language {language!r}{fix}")
        self._model = model
        self._tokenizer = Tokenizer(
            model.hf_tokenizer, model.model.is_multilingual, "transcribe", language
        )
        self._silence = self._encode_silence()

    def __call__(self, passages: Sequence[Passage]) -> list[str]:
        speech = [soxr.resample(each.samples, each.sample_rate, RATE) for each in passages]
        silence_s = SILENCE_S if len(speech) == 1 else HURRIED_SILENCE_S
        texts = self._transcribe(speech, silence_s) if speech else []
        return [
            self._transcribe([samples], 2 * SILENCE_S)[0]
            if has_loop(text, len(samples) / RATE)
            else text
            for samples, text in zip(speech, texts, strict=True)
        ]

    def _transcribe(self, speech: list[Floats], silence_s: float) -> list[str]:
        encoded = [self._encode(samples, silence_s) for samples in speech]
        n_states = max(max(map(len, encoded)) + FEWEST_SILENT_STATES, FEWEST_STATES)
        batch = np.stack([self._with_silence(states, n_states) for states in encoded])
        prompt = [*self._tokenizer.sot_sequence, self._tokenizer.no_timestamps]
        n_tokens = round(TOKENS_PER_S * max(map(len, speech)) / RATE) + SPARE_TOKENS
        results = self._model.model.generate(
            StorageView.from_array(batch),
            [prompt] * len(speech),
            beam_size=1,
            max_length=2 * n_tokens,  # it allows half of this
            return_scores=True,
            return_no_speech_prob=True,
        )
        return [
            self._tokenizer.decode(result.sequences_ids[0])
            if result.no_speech_prob <= MOST_NO_SPEECH and result.scores[0] >= LEAST_LOG_PROBABILITY
            else ""
            for result in results
        ]

    def _encode(self, samples: Floats, silence_s: float) -> Floats:
        padded = np.pad(samples, (0, round(silence_s * RATE)))[: WINDOW_S * RATE]
        features = self._model.feature_extractor(padded, padding=0)
        states: Floats = np.array(self._model.encode(features))[0]
        return states

    def _encode_silence(self) -> Floats:
        """After a moment of noise, since Whisper sets its floor by the loudest sound."""
        noise = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
        return self._encode(noise, WINDOW_S)

    def _with_silence(self, states: Floats, n_states: int) -> Floats:
        first = max(len(states), FIRST_SILENT_STATE)
        places = np.linspace(first, len(self._silence) - 1, n_states - len(states)).astype(int)
        return np.concatenate((states, self._silence[places]))
