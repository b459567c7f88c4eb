"""Read the [cues] tables of a rules file: the user's own kinds, and what each kind weighs."""

import re
from collections.abc import Sequence
from typing import Any

from streamemo.errors import StreamemoError
from streamemo.events import CUE_KINDS
from streamemo.rules.tables import Mistake, Path, Table, as_texts, number_within
from streamemo.tags import tag_key
from streamemo.words.examples import Examples, Phrases

MOST_KINDS, MOST_PHRASES, LONGEST_PHRASE, LONGEST_KIND = 50, 200, 300, 40
SETTINGS = ("examples", "look_alikes", "weight")


def read_cues(tables: dict[Path, Any]) -> tuple[Examples, dict[str, float]]:
    """With the weights that are not the usual one."""
    examples: Examples = {}
    weights: dict[str, float] = {}
    for path, values in tables.items():
        kind = tag_key(name := path[-1])
        if not (isinstance(values, dict) and 0 < len(kind) <= LONGEST_KIND):
            raise Mistake(path, "each kind of cue must begin with a line such as [cues.refund]")
        if kind in examples or len(examples) == MOST_KINDS:
            raise Mistake(path, f"there may be {MOST_KINDS} kinds of cue, each with its own name")
        table = Table(path, values, "a cue", SETTINGS)
        phrases = Phrases(
            *[table.read(setting, _phrases, tuple[str, ...]()) for setting in Phrases._fields]
        )
        if not (phrases.examples or kind in CUE_KINDS):
            raise Mistake(path, f'{name} needs examples, as in examples = ["I want my money back"]')
        examples[kind] = phrases
        if (weight := table.read("weight", number_within(0, 1), None)) is not None:
            weights[kind] = weight
    return examples, weights


def alerting_weights(value: Any, own_kinds: Sequence[str]) -> dict[str, float]:
    """Of a rule's `alert_on`."""
    kinds = [tag_key(kind) for text in as_texts(value) for kind in text.split(",") if kind.strip()]
    known = dict.fromkeys([*CUE_KINDS, *own_kinds])
    if unknown := [kind for kind in kinds if kind not in known]:
        raise StreamemoError(f"there is no cue {unknown[0]!r}: use {', '.join(known)}")
    return dict.fromkeys(kinds, 1.0)


def _phrases(value: Any) -> tuple[str, ...]:
    phrases = tuple(as_texts(value)) if value != [] else ()
    if len(phrases) > MOST_PHRASES or any(len(phrase) > LONGEST_PHRASE for phrase in phrases):
        raise StreamemoError(
            f"it takes up to {MOST_PHRASES} phrases of {LONGEST_PHRASE} characters"
        )
    if not all(re.search(r"\w", phrase) for phrase in phrases):
        raise StreamemoError("each phrase needs a word")
    return phrases
