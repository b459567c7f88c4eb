"""Learn the projection that standardises features and, if they are very many, reduces them."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from streamemo.arrays import Floats
from streamemo.model.projection import FURTHEST, Projection
from streamemo.training.training_set import subsample

MOST_ROWS = 16_000
# Between keeping each component's variance (0) and making them all equal (1). The largest
# components describe the voice and the line more than the emotion.
WHITENING = 0.3
MOST_UNREDUCED = 1000  # wider features are reduced to principal components
FEWEST_COMPONENTS, MOST_COMPONENTS = 100, 640
# With fewer, the components make the training rows seem less alike than new rows will, and a tree
# is fitted on weaker scores than it then meets.
ROWS_PER_COMPONENT = 5


def choose_n_components(features: Floats) -> int | None:
    n_rows, n_features = features.shape
    if n_features <= MOST_UNREDUCED:
        return None
    return int(np.clip(n_rows // ROWS_PER_COMPONENT, FEWEST_COMPONENTS, MOST_COMPONENTS))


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
