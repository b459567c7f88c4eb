"""From utterance features to the rows that trees are fitted on."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from streamemo.arrays import Bools, Floats, Labels
from streamemo.events import NEUTRAL
from streamemo.model.projection import Projection
from streamemo.model.voices import length_weight
from streamemo.training.baselines import (
    borrow_emotions,
    identity_axes,
    is_ordinary,
    less_baselines,
    pick_calm,
)
from streamemo.training.extraction import Examples
from streamemo.training.folds import balanced
from streamemo.training.projecting import (
    fit_projection,
    followed_by,
    project,
    relevant_axes,
    relevant_gains,
)
from streamemo.training.svm import Rows

MOST_RAW_INPUTS = 1000  # wider features are projected first
N_COMPONENTS, N_INPUTS = 640, 256
BORROWED_WEIGHT = 0.4  # of a row whose emotion is borrowed: it is only roughly right
FEWEST_ROWS_FOR_RELEVANCE = 4000  # with fewer, it fits the rows so well that calibration suffers


@dataclass(frozen=True)
class Prepared:
    classes: Labels
    projection: Projection
    alone: Rows
    relative: Rows | None  # less their baselines, if the corpus has speakers and neutral clips
    identity: Projection | None


def prepare(examples: Examples, *, baseline: bool, seed: int) -> Prepared:
    rng = np.random.default_rng(seed)
    classes, labels = np.unique(examples.labels, return_inverse=True)
    groups, weights = examples.groups, _weights(examples)
    sessions = np.unique_inverse(groups * (examples.copy.max() + 1) + examples.copy).inverse_indices
    is_wide = examples.features.shape[1] > MOST_RAW_INPUTS
    projection = fit_projection(examples.features, N_COMPONENTS if is_wide else None, seed)
    inputs = project(projection, examples.features)
    relative = identity = None
    has_baseline = np.zeros(len(labels), bool)

    named = np.array([bool(clip.speaker) for clip in examples.clips])[examples.clip_index]
    calm = named & (examples.labels == NEUTRAL)
    voices = {examples.clips[index].voice for index in examples.clip_index[calm]}
    if len(voices) > 1:
        picks = pick_calm(calm, sessions, examples.clip_index, rng)
        has_baseline = picks[:, 0] >= 0
        if baseline and len(np.unique(labels[has_baseline])) == len(classes):
            relative = less_baselines(inputs, examples.duration_s, picks, rng)
            axes = identity_axes(inputs[named], np.unique_inverse(sessions[named]).inverse_indices)
            identity = None if axes is None else followed_by(projection, axes)
        neutral = int(np.searchsorted(classes, NEUTRAL))
        shifts = np.zeros_like(inputs)
        weights[named] *= np.where(is_ordinary(calm[named], sessions[named]), BORROWED_WEIGHT, 1)
        shifts[named], labels[named] = borrow_emotions(
            inputs[named], labels[named], neutral, sessions[named], weights[named], rng
        )
        inputs, relative = inputs + shifts, None if relative is None else relative + shifts

    if len(inputs) >= FEWEST_ROWS_FOR_RELEVANCE:
        guide, rows = (inputs, slice(None)) if relative is None else (relative, has_baseline)
        if is_wide:
            axes = relevant_axes(guide[rows], labels[rows], weights[rows], N_INPUTS, seed)
            projection = followed_by(projection, axes)
        else:
            gains = relevant_gains(guide[rows], labels[rows], weights[rows], seed)
            projection, axes = replace(projection, gains=gains), np.diag(gains)
        inputs, relative = inputs @ axes, None if relative is None else relative @ axes

    def rows_of(matrix: Floats, keep: Bools | slice) -> Rows:
        return Rows(matrix[keep], labels[keep], groups[keep], balanced(labels[keep], weights[keep]))

    against_baselines = None if relative is None else rows_of(relative, has_baseline)
    return Prepared(classes, projection, rows_of(inputs, slice(None)), against_baselines, identity)


def _weights(examples: Examples) -> Floats:
    """Short utterances count for less. A corpus counts by the root of its size, so that a large
    one does not drown a small one."""
    corpora = [examples.clips[index].corpus for index in examples.clip_index]
    sizes = Counter(corpora)
    weights: Floats = length_weight(examples.duration_s) / np.sqrt([sizes[c] for c in corpora])
    return weights
