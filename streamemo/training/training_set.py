"""The rows that a tree is fitted on, and how rows are weighted, averaged and thinned."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from streamemo.arrays import Floats, Ints


@dataclass(frozen=True)
class TrainingSet:
    inputs: Floats
    labels: Ints  # class numbers
    groups: Ints  # rows with one number, such as a speaker's, stay in one fold
    weights: Floats  # they give each class the same total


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
