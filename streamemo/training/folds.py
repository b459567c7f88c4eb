"""Split and sample rows while keeping each speaker on one side."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold

from streamemo.arrays import Floats, Ints, Labels


def assign_folds(labels: Labels, groups: Ints, n_folds: int, seed: int = 0) -> Ints:
    """A fold number for each row: at most `n_folds`, each with whole groups and a fair mix."""
    n_folds = min(n_folds, len(np.unique(groups)), np.unique_counts(labels).counts.max())
    folds = np.zeros(len(labels), int)
    if n_folds > 1:
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # that a rare class is not in every fold
            for number, (_, test) in enumerate(splitter.split(labels, labels, groups)):
                folds[test] = number
    return np.unique_inverse(folds).inverse_indices


def inner_folds(labels: Labels, groups: Ints, n_folds: int, seed: int) -> Ints:
    """Folds for tuning. If a class has one group only, rows are split instead, or it could
    never be both learnt and tested."""
    folds = assign_folds(labels, groups, n_folds, seed)
    if all(len(np.unique(folds[labels == label])) > 1 for label in np.unique(labels)):
        return folds
    return assign_folds(labels, np.arange(len(labels)), n_folds, seed)


def balanced(labels: Ints, weights: Floats | None = None) -> Floats:
    """Weights that give each class the same total, and have a mean of 1."""
    weights = np.ones(len(labels)) if weights is None else weights
    shares = weights / np.bincount(labels, weights)[labels]
    return np.asarray(shares / shares.mean(), np.float32)


def means_by(rows: Floats, keys: Ints) -> Floats:
    """The mean of the rows with each key, from 0 to the largest."""
    members = sparse.csr_array((np.ones(len(keys), np.float32), (keys, np.arange(len(keys)))))
    means: Floats = members @ rows / np.maximum(members.sum(axis=1), 1)[:, None]
    return means


def subsample(weights: Floats, most: int, rng: np.random.Generator) -> Ints:
    """The indices of at most `most` rows, chosen in proportion to their weights."""
    return np.sort(np.argsort(rng.exponential(size=len(weights)) / (weights + 1e-12))[:most])
