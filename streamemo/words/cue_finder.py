"""Find the cues in what a caller said: the built-in kinds, and those of the user's examples."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np

from streamemo.arrays import Floats
from streamemo.errors import StreamemoError
from streamemo.model.loading import bundled_folder
from streamemo.words.cue_classifier import CueClassifier, likeness, plain_words
from streamemo.words.examples import Phrases
from streamemo.words.sentence_encoder import WIDTH, load_sentence_encoder
from streamemo.words.sentences import split

LONGEST_TEXT = 20_000
LONGEST_WHOLE, WINDOW_WORDS = 32, 20  # a longer sentence is taken in overlapping parts
# How far from ordinary talk, at 0, a sentence must be towards the examples, at 1. A built-in kind
# is mostly heard already, so more examples of it need add only what is close to them.
LEAST_MATCH, LEAST_BUILT_IN_MATCH = 0.18, 0.35
ORDINARY_NOISE, EXAMPLE_NOISE = 1.0, 0.05
SAME_MEANING = 0.8  # the cosine at which a look-alike overrules a built-in kind


class CueFinder:
    """`examples` has a few phrases for each kind of your own, or for a built-in kind.

    Finders are cheap: they share the models, and any kind that has the same phrases.
    """

    def __init__(self, examples: Mapping[str, Phrases | Sequence[str]] | None = None) -> None:
        self._encode, self._classifier = load_sentence_encoder(), _load_classifier()
        self._own = {
            kind: _own_kind(kind, _as_phrases(given)) for kind, given in (examples or {}).items()
        }

    def find(self, text: str) -> tuple[str, ...]:
        """The kinds of cue in it, each once."""
        if len(text) > LONGEST_TEXT:
            raise StreamemoError(
                f"a text may have {LONGEST_TEXT:,} characters: give one turn at a time"
            )
        parts = (part for sentence in split(text) for part in _parts(plain_words(sentence)))
        return tuple(dict.fromkeys(kind for words in parts for kind in self._kinds(words)))

    def _kinds(self, words: list[str]) -> list[str]:
        meaning, classifier = self._encode(" ".join(words)), self._classifier
        is_cue = dict(zip(classifier.kinds, classifier(words, meaning) > 0, strict=True))
        for kind, own in self._own.items():
            is_found = is_cue.get(kind) or own.matches(words, meaning)
            is_cue[kind] = is_found and not own.rules_out(meaning)
        return [kind for kind in is_cue if is_cue[kind]]


class _OwnKind:
    """Kernel ridge regression, with its examples at 1, and look-alikes and other talk at 0."""

    def __init__(self, kind: str, given: Phrases) -> None:
        examples, look_alikes = (
            [" ".join(words) for words in map(plain_words, texts) if words] for texts in given
        )
        self._phrases, classifier = examples, _load_classifier()
        self._examples, self._look_alikes = _meanings(examples), _meanings(look_alikes)
        self._is_built_in = kind in classifier.kinds
        self._known = np.concatenate((self._examples, self._look_alikes, classifier.ordinary))
        places = np.arange(len(self._known))
        noise = np.where(places < len(examples) + len(look_alikes), EXAMPLE_NOISE, ORDINARY_NOISE)
        kernel = likeness(self._known, self._known) + np.diag(noise)
        self._weights = np.linalg.solve(kernel, places < len(examples))

    def matches(self, words: list[str], meaning: Floats) -> bool:
        is_quoted = any(f" {phrase} " in f" {' '.join(words)} " for phrase in self._phrases)
        least = LEAST_BUILT_IN_MATCH if self._is_built_in else LEAST_MATCH
        return is_quoted or bool(likeness(meaning, self._known) @ self._weights > least)

    def rules_out(self, meaning: Floats) -> bool:
        nearest = (self._examples @ meaning).max(initial=SAME_MEANING * self._is_built_in)
        return bool((self._look_alikes @ meaning).max(initial=0) > nearest)


_own_kind = lru_cache(64)(_OwnKind)  # so that an edit of the rules costs only the kind that changed


@cache
def _load_classifier() -> CueClassifier:
    return CueClassifier(bundled_folder() / "cues.safetensors")


def _as_phrases(given: Phrases | Sequence[str]) -> Phrases:
    both = given if isinstance(given, Phrases) else (given, ())
    return Phrases(*[(texts,) if isinstance(texts, str) else tuple(texts) for texts in both])


def _meanings(texts: list[str]) -> Floats:
    return np.array(list(map(load_sentence_encoder(), texts)), np.float32).reshape(-1, WIDTH)


def _parts(words: list[str]) -> Iterator[list[str]]:
    if len(words) <= LONGEST_WHOLE:
        yield from [words] * bool(words)
    else:
        step = WINDOW_WORDS // 2
        yield from (words[at : at + WINDOW_WORDS] for at in range(0, len(words) - step, step))
