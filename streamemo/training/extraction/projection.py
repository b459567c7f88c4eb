"""Learn the projection from features to a tree's inputs."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from streamemo.arrays import Floats, Ints
from streamemo.model.projection import FURTHEST, Projection
from streamemo.model.tree import rbf_kernel
from streamemo.training.folds import balanced, subsample
from streamemo.training.trees.svm import kernel_design

MOST_ROWS = 16_000
# Between keeping each component's variance (0) and making them all equal (1). The largest
# components describe the voice and the line more than the emotion.
WHITENING = 0.3
N_SUPPORT = 1200
STRETCH = 0.25


def fit_projection(features: Floats, n_components: int | None, seed: int = 0) -> Projection:
    """Standardise, and keep `n_components` principal components if there are more features."""
    rows = subsample(np.ones(len(features)), MOST_ROWS, np.random.default_rng(seed))
    sample = np.empty((len(rows), features.shape[1]), np.float32)
    for at, row in enumerate(rows):  # indexing them all at once would make one more copy
        sample[at] = features[row]
    centre = sample.mean(axis=0, dtype=float)
    sample -= centre.astype(sample.dtype)  # in place from here on: it may be hundreds of megabytes
    scale = np.sqrt(np.einsum("ij,ij->j", sample, sample) / len(sample))
    scale = np.where(scale > 1e-6 * np.abs(centre) + 1e-12, scale, np.abs(centre) + 1)
    standardise = Projection(centre.astype(np.float32), scale.astype(np.float32))
    if n_components is None or features.shape[1] <= n_components:
        return standardise
    n_components = min(n_components, len(sample) - 1)
    sample /= standardise.scale
    sample.clip(-FURTHEST, FURTHEST, out=sample)
    _, sizes, basis = randomized_svd(sample, n_components, n_iter=3, random_state=seed)
    gains = (sizes + 1e-3 * sizes[0] + 1e-9) ** -WHITENING
    gains *= np.sqrt(len(sample) * n_components / (np.sum((gains * sizes) ** 2) + 1e-9))
    return Projection(standardise.centre, standardise.scale, (gains[:, None] * basis).astype("f2"))


def followed_by(projection: Projection, axes: Floats) -> Projection:
    """The projection, and then a product with `axes`, as one step."""
    basis = axes.T if projection.basis is None else axes.T @ projection.basis.astype(np.float32)
    return Projection(projection.centre, projection.scale, basis.astype(np.float16))


def project(projection: Projection, features: Floats) -> Floats:
    """In pieces, so that a large matrix is never copied whole."""
    starts = range(0, max(len(features), 1), 1024)
    return np.concatenate([projection(features[at : at + 1024]) for at in starts])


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
    rows = subsample(weights, 2 * MOST_ROWS, rng)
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
