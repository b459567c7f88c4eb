"""Split rows into folds, keeping each speaker in one."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from streamemo.arrays import Ints, Labels


def assign_folds(labels: Labels, groups: Ints, n_folds: int, seed: int = 0) -> Ints:
    """A fold number for each row: at most `n_folds`, each with whole groups and a fair mix."""
    n_folds = min(n_folds, len(np.unique(groups)), int(np.unique_counts(labels).counts.max()))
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
