"""The genetic search's fitness: the cross-validated mean of an SVM's two branch recalls.

The search uses the least-squares SVM (Suykens and Vandewalle 1999). Its decisions are linear in
its targets, so one solve for a feature mask scores every way of splitting the classes.
"""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from streamemo.arrays import Bools, Floats, Ints
from streamemo.model.tree import rbf_kernel
from streamemo.training.training_set import balanced
from streamemo.training.trees.svm import SvmSettings

DEFAULT_C = 2.0


@dataclass(frozen=True)
class FitnessSample:
    """Some rows of a matrix, sorted by fold. Each span is predicted from all the other rows."""

    rows: Ints
    labels: Ints  # from 0, within this node
    spans: tuple[tuple[int, int], ...]
    svm: SvmSettings

    def decisions(self, inputs: Floats, masks: list[Bools]) -> list[Floats]:
        """For each mask, each tested row's decision for each class: (n_tested, n_classes)."""
        selected = inputs[self.rows]
        # One thread, so that the sums and the tree do not depend on the number of workers.
        with _thread_pools().limit(limits=1, user_api="blas"):
            return [self._solve(selected.compress(mask, axis=1)) for mask in masks]

    def fitness(self, decisions: Floats, goes_right: Bools) -> float:
        """½(tp/(tp+fn) + tn/(tn+fp)), with the classes of a branch counting equally."""
        labels = np.concatenate([self.labels[start:end] for start, end in self.spans])
        correct = self.predicts_right(decisions, goes_right) == goes_right[labels]
        counts = np.bincount(labels, minlength=len(goes_right))
        recalls = np.bincount(labels, correct, len(goes_right)) / np.maximum(counts, 1)
        return float(recalls[goes_right].mean() + recalls[~goes_right].mean()) / 2

    @staticmethod
    def predicts_right(decisions: Floats, goes_right: Bools) -> Bools:
        contrast = np.where(goes_right, 1 / goes_right.sum(), -1 / (~goes_right).sum())
        return np.asarray(decisions @ contrast > 0)

    def _solve(self, selected: Floats) -> Floats:
        variance = float(np.vecdot(selected, selected).mean()) or 1.0
        if self.svm.kernel == "rbf":
            kernel = rbf_kernel(selected, selected, self.svm.gamma / variance)
        else:
            kernel = selected @ selected.T / variance
        kernel += 1
        ridge = 1 / (2 * (self.svm.c or DEFAULT_C) * balanced(self.labels))
        kernel.flat[:: len(kernel) + 1] += ridge
        targets = np.eye(self.labels.max() + 1, dtype=np.float32)[self.labels]
        parts = []
        for start, end in self.spans:
            known = np.concatenate((kernel[:start], kernel[end:]))
            system = np.concatenate((known[:, :start], known[:, end:]), axis=1)
            wanted = np.concatenate((targets[:start], targets[end:]))
            coefficients = lapack.sposv(system.T, wanted, lower=True, overwrite_a=True)[1]
            parts.append(known[:, start:end].T @ coefficients)
        return np.concatenate(parts)


def make_fitness_sample(rows: Ints, labels: Ints, folds: Ints, svm: SvmSettings) -> FitnessSample:
    """Rows whose fold is negative are only ever learnt from."""
    order = np.argsort(folds, kind="stable")
    edges = [int(at) for at in np.searchsorted(folds[order], np.arange(folds.max() + 2))]
    return FitnessSample(rows[order], labels[order], tuple(itertools.pairwise(edges)), svm)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
