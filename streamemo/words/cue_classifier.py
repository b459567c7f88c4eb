"""The built-in kinds of cue: an SVM for each, on a sentence's meaning and letters.

The meaning tells "I am the manager" from "get me the manager". The letters and a list of offensive
words add what the encoder hardly knows, such as swearing. `models/rebuild_cues.py` trains it.
"""

import re
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from streamemo.arrays import Floats

SHARPNESS = 2.0
N_BUCKETS, SHORTEST_PIECE, LONGEST_PIECE = 1 << 16, 2, 5
# Rambling talk has more chances to resemble a cue, so each word past these asks for more.
USUAL_WORDS, MARGIN_PER_WORD, MOST_MARGIN = 12, 0.02, 0.3
_SPELLING = re.compile(r"(?<![\w'])(?:[a-z] ){2,}[a-z](?![\w'])")


def plain_words(sentence: str) -> list[str]:
    """Transcribers differ in case and punctuation. Letters that spell out a name are no words."""
    words = " ".join(re.findall(r"[\w'*]+", sentence.lower().replace("’", "'")))
    return _SPELLING.sub("", words).split()


def likeness(meanings: Floats, others: Floats) -> Floats:
    """The Gaussian kernel, of unit vectors."""
    kernel: Floats = np.exp(SHARPNESS * (meanings @ others.T - 1))
    return kernel


def pieces(words: list[str]) -> NDArray[np.intp]:
    """The hashes of each run of a few letters."""
    runs = {
        padded[at : at + size]
        for padded in [f" {word} " for word in words]
        for size in range(SHORTEST_PIECE, LONGEST_PIECE + 1)
        for at in range(len(padded) - size + 1)
    }
    return np.unique([zlib.crc32(run.encode(errors="replace")) % N_BUCKETS for run in runs])


class WordLists:
    def __init__(self, text: str) -> None:
        lists = [line.split() for line in text.splitlines() if not line.startswith("#")]
        self._patterns = [re.compile("|".join(map(_pattern, words))) for words in lists]

    def __call__(self, words: list[str]) -> Floats:
        return np.array([any(map(p.fullmatch, words)) for p in self._patterns], np.float32)


class CueClassifier:
    def __init__(self, path: Path) -> None:
        with safe_open(path, "np") as file:
            self.kinds: list[str] = file.metadata()["kinds"].split()
            self._lists = WordLists(file.metadata()["lists"])
            self._parts = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118
        for name in ("support", "ordinary"):  # they are stored in int8
            self._parts[name] /= np.linalg.norm(self._parts[name], axis=1, keepdims=True)
        self.ordinary: Floats = self._parts["ordinary"]  # the meanings of a sample of talk

    def __call__(self, words: list[str], meaning: Floats) -> Floats:
        """For each kind, a number that is above 0 for a cue."""
        parts, found = self._parts, pieces(words)
        rarities = parts["rarities"][found]
        margins: Floats = (
            likeness(meaning, parts["support"]) @ parts["support_weights"]
            + rarities @ parts["piece_weights"][found] / np.linalg.norm(rarities)
            + self._lists(words) @ parts["list_weights"]
            + parts["biases"]
            - np.clip(MARGIN_PER_WORD * (len(words) - USUAL_WORDS), 0, MOST_MARGIN)
        )
        return margins


def _pattern(word: str) -> str:
    is_stem = word.endswith("*") and not word.endswith("**")
    return re.escape(word[:-1]) + r"\w*" if is_stem else re.escape(word)
