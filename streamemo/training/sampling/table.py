"""What training needs to know about each row: whose it is, whether it is calm, and its weight.

A session is one speaker on one line, that is, a speaker's clips in one augmented copy.
"""

from dataclasses import dataclass

import numpy as np

from streamemo.arrays import Bools, Floats, Ints, Labels
from streamemo.events import NEUTRAL
from streamemo.model.baseline import length_weight
from streamemo.model.parameters import Parameters
from streamemo.training.extraction.clip_features import Examples, is_harsh

HARSH_WEIGHT = 0.6
BORROWED_WEIGHT = 0.5  # of a row whose emotion is borrowed: it is only roughly right


@dataclass(frozen=True)
class RowTable:
    """Every array but `classes` has a value for each row."""

    classes: Labels
    inputs: Floats  # the projected features
    labels: Ints  # places in `classes`
    clips: Ints
    groups: Ints
    sessions: Ints
    corpora: Ints
    named: Bools  # its clip names the speaker
    calm: Bools  # it may serve in a baseline
    lends: Bools  # its session has both calm rows and others; see `emotion_shifts.py`
    borrows: Bools  # its session is only ever calm, and another can lend it emotions
    length_weights: Floats
    weights: Floats


def make_table(
    examples: Examples, inputs: Floats, parameters: Parameters, borrowing: bool = True
) -> RowTable:
    classes, labels = np.unique(examples.labels, return_inverse=True)
    clips, groups, named = examples.clip_index, examples.groups, examples.named
    sessions = number_pairs(groups, examples.copy)
    corpora = np.unique_inverse([clip.corpus for clip in examples.clips]).inverse_indices[clips]

    calm = named & (examples.labels == NEUTRAL)
    if len({examples.clips[index].speaker_key for index in clips[calm]}) < 2:
        calm[:] = False
    only_calm = (np.bincount(sessions, ~calm) == 0)[sessions]
    lends = ~only_calm & np.isin(sessions, sessions[calm])
    borrows = only_calm & (borrowing and lends.any())

    length_weights = length_weight(examples.duration_s, parameters)
    # A corpus counts by the root of its size, so that a large one does not drown a small one.
    weights = length_weights / np.sqrt(np.bincount(corpora)[corpora])
    weights[is_harsh(examples.copy)] *= HARSH_WEIGHT
    weights[borrows] *= BORROWED_WEIGHT
    return RowTable(
        classes=classes,
        inputs=inputs,
        labels=labels,
        clips=clips,
        groups=groups,
        sessions=sessions,
        corpora=corpora,
        named=named,
        calm=calm,
        lends=lends,
        borrows=borrows,
        length_weights=length_weights,
        weights=weights,
    )


def number_pairs(major: Ints, minor: Ints) -> Ints:
    """A number for each different pair, counted from 0."""
    return np.unique_inverse(major * (minor.max() + 1) + minor).inverse_indices
