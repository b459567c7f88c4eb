"""With no network, scale a tree's inputs by how much a quickly fitted SVM depends on them."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge

from streamemo.arrays import Floats, Ints
from streamemo.model.projection import Projection
from streamemo.model.tree import rbf_kernel
from streamemo.training.extraction.projection import followed_by
from streamemo.training.training_set import TrainingSet, balanced, subsample
from streamemo.training.trees.svm import kernel_design

FEWEST_ROWS = 4000  # with fewer, it fits the rows so well that calibration suffers
MOST_ROWS = 32_000
N_SUPPORT = 1200
N_AXES = 256
STRETCH = 0.25


def scale_by_relevance(
    projection: Projection, sets: list[TrainingSet], seed: int
) -> tuple[Projection, list[TrainingSet]]:
    """The projection and the sets with that scaling added. It is learnt from the last set."""
    if len(sets[0].labels) < FEWEST_ROWS:
        return projection, sets
    guide = sets[-1].inputs, sets[-1].labels, sets[-1].weights
    if projection.basis is None:
        gains = relevant_gains(*guide, seed)
        projection, axes = replace(projection, gains=gains), np.diag(gains)
    else:
        axes = relevant_axes(*guide, N_AXES, seed)
        projection = followed_by(projection, axes)
    return projection, [replace(rows, inputs=rows.inputs @ axes) for rows in sets]


def relevant_axes(inputs: Floats, labels: Ints, weights: Floats, n_axes: int, seed: int) -> Floats:
    """A matrix that stretches the directions in which the classes' boundaries bend, and drops
    those in which they do not, so that few support vectors do the work of many."""
    probes, gradients = _gradients(inputs, labels, weights, seed)
    values, vectors = np.linalg.eigh(sum(np.cov(by_class.T) for by_class in gradients))
    axes = (vectors * np.maximum(values, 0) ** STRETCH)[:, -n_axes:]
    scaled: Floats = (axes / np.sqrt((probes @ axes).var(axis=0).mean())).astype(np.float32)
    return scaled


def relevant_gains(inputs: Floats, labels: Ints, weights: Floats, seed: int) -> Floats:
    """The same for features that must keep their names: a gain for each."""
    _, gradients = _gradients(inputs, labels, weights, seed)
    power = np.sum([np.square(by_class).mean(axis=0) for by_class in gradients], axis=0)
    gains: Floats = np.sqrt(power / power.mean() + 1e-4).astype(np.float32)
    return gains


def _gradients(
    inputs: Floats, labels: Ints, weights: Floats, seed: int
) -> tuple[Floats, list[Floats]]:
    """Some rows, and each class's gradient there in a quickly fitted kernel machine.

    Rescaling by them is one step of a recursive feature machine (Radhakrishnan and others 2024).
    """
    rng = np.random.default_rng(seed)
    rows = subsample(weights, MOST_ROWS, rng)
    inputs, labels = inputs[rows], labels[rows]
    support = inputs[subsample(np.ones(len(rows)), N_SUPPORT, rng)]
    gamma = 0.5 / float(inputs.var(axis=0).sum())
    design, basis, _ = kernel_design(inputs, support, gamma)
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    ridge = Ridge(0.5).fit(design @ basis, targets, balanced(labels))
    probes = inputs[:: max(len(rows) // 5000, 1)]
    kernel = rbf_kernel(probes, support, gamma)
    pulls = (kernel * coefficients for coefficients in ridge.coef_ @ basis.T)
    return probes, [pull @ support - pull.sum(axis=1, keepdims=True) * probes for pull in pulls]
