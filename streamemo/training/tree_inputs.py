"""From utterance features to the rows that trees are fitted on."""

from dataclasses import dataclass, replace

import numpy as np

from streamemo.arrays import Floats, Ints, Labels
from streamemo.model.network import Network
from streamemo.model.projection import Projection
from streamemo.training.extraction.extract import Examples
from streamemo.training.extraction.projection import (
    MOST_ROWS,
    fit_projection,
    followed_by,
    project,
    relevant_axes,
    relevant_gains,
)
from streamemo.training.folds import balanced, inner_folds
from streamemo.training.network.ensemble import N_MEMBERS, Committee, narrow
from streamemo.training.progress import Progress, silent
from streamemo.training.sampling.sampler import Lessons
from streamemo.training.settings import Settings
from streamemo.training.trees.svm import Rows

MOST_RAW_INPUTS = 1000  # wider features are projected first
N_INPUTS, N_NETWORK_INPUTS = 256, 128
FEWEST_COMPONENTS, MOST_COMPONENTS = 100, 640
# With fewer, the components make the training rows seem less alike than new rows will, and a tree
# is fitted on weaker scores than it then meets.
ROWS_PER_COMPONENT = 5
FEWEST_ROWS_FOR_RELEVANCE = 4000  # with fewer, it fits the rows so well that calibration suffers
PIECE_ROWS = 2048


@dataclass(frozen=True)
class View:
    """What one tree is fitted on, and the network that must come before it."""

    rows: Rows
    network: Network | None = None


@dataclass(frozen=True)
class Prepared:
    classes: Labels
    projection: Projection
    views: list[View]  # the rows alone; then less their baselines, if they can have them
    identity: Projection | None


def prepare(examples: Examples, settings: Settings, progress: Progress = silent) -> Prepared:
    seed = settings.seed
    progress("Projecting", 0.0, "")
    n_rows, n_features = examples.features.shape
    n_components = min(max(n_rows // ROWS_PER_COMPONENT, FEWEST_COMPONENTS), MOST_COMPONENTS)
    is_wide = n_features > MOST_RAW_INPUTS
    projection = fit_projection(examples.features, n_components if is_wide else None, seed)
    lessons = Lessons(examples, project(projection, examples.features), settings.fading, seed)
    relatives, identity = [False], None
    with_baseline = lessons.labels[lessons.drawable(relative=True)]
    if settings.baseline and set(with_baseline) == set(lessons.labels):
        relatives.append(True)
        axes = lessons.identity_axes()
        identity = None if axes is None else followed_by(projection, axes)
    progress("Projecting", 1.0, "")
    if settings.network:
        projection, views = _through_networks(projection, lessons, relatives, seed, progress)
    else:
        projection, views = _by_relevance(projection, lessons, relatives, seed)
    return Prepared(lessons.classes, projection, views, identity)


def _through_networks(
    projection: Projection, lessons: Lessons, relatives: list[bool], seed: int, progress: Progress
) -> tuple[Projection, list[View]]:
    folds = inner_folds(lessons.labels, lessons.groups, N_MEMBERS, seed)
    committees = [_committee(lessons, relative, folds, seed, progress) for relative in relatives]
    sample = lessons.inputs[:: len(lessons.inputs) // MOST_ROWS + 1]
    axes, networks = narrow(committees, sample, N_NETWORK_INPUTS)
    return followed_by(projection, axes), [
        View(_rows(lessons, relative, committee), network)
        for relative, committee, network in zip(relatives, committees, networks, strict=True)
    ]


def _committee(
    lessons: Lessons, relative: bool, folds: Ints, seed: int, progress: Progress
) -> Committee:
    shares = lessons.weights * lessons.drawable(relative=relative)
    balance = 1 / (lessons.class_shares(shares) * len(lessons.classes))

    def draw(rows: Ints) -> tuple[Floats, Ints, Floats]:
        inputs, labels = lessons.draw(rows, relative=relative)
        return inputs, labels, balance[labels]

    committee = Committee(lessons.inputs.shape[1], len(lessons.classes), folds, seed)
    stage = "The network for baselines" if relative else "The network"
    committee.fit(draw, shares, lambda done: progress(stage, done, ""))
    return committee


def _by_relevance(
    projection: Projection, lessons: Lessons, relatives: list[bool], seed: int
) -> tuple[Projection, list[View]]:
    sets = [_rows(lessons, relative) for relative in relatives]
    if len(lessons.inputs) >= FEWEST_ROWS_FOR_RELEVANCE:
        guide = sets[-1].inputs, sets[-1].labels, sets[-1].weights
        if projection.basis is None:
            gains = relevant_gains(*guide, seed)
            projection, axes = replace(projection, gains=gains), np.diag(gains)
        else:
            axes = relevant_axes(*guide, N_INPUTS, seed)
            projection = followed_by(projection, axes)
        sets = [replace(rows, inputs=rows.inputs @ axes) for rows in sets]
    return projection, [View(rows) for rows in sets]


def _rows(lessons: Lessons, relative: bool, committee: Committee | None = None) -> Rows:
    """One draw of every row or, with a committee, its scores of them."""
    rows = np.flatnonzero(lessons.drawable(relative=relative))
    pieces = []
    for piece in np.array_split(rows, len(rows) // PIECE_ROWS + 1):
        inputs, labels = lessons.draw(piece, relative=relative)
        pieces.append((committee.unheard_scores(inputs, piece) if committee else inputs, labels))
    inputs, labels = map(np.concatenate, zip(*pieces, strict=True))
    return Rows(inputs, labels, lessons.groups[rows], balanced(labels, lessons.weights[rows]))
