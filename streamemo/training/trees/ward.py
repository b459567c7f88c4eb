"""The tree of Reyes-Vargas and others: Ward's clustering of a confusion matrix."""

from collections import deque
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.cluster import hierarchy
from sklearn.metrics import confusion_matrix

from streamemo.arrays import Floats
from streamemo.model.provenance import Clustering, Provenance
from streamemo.training.folds import inner_folds
from streamemo.training.progress import Progress
from streamemo.training.training_set import TrainingSet, subsample
from streamemo.training.trees.estimator import TreeClassifier
from streamemo.training.trees.flat_classifiers import FLAT_NAMES, fit_and_predict
from streamemo.training.trees.svm import Split, SvmSettings

N_FOLDS = 10
MOST_ROWS = 1800  # enough to show which emotions are confused
CONFUSIONS = ("worst", "best", *FLAT_NAMES)


class WardTree(TreeClassifier):
    """`confusion` says whose confusions to cluster: a flat classifier, `worst` or `best`."""

    def __init__(
        self,
        confusion: str = "worst",
        svm: SvmSettings | None = None,
        standardise: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.confusion = confusion
        self.svm = svm
        self.standardise = standardise
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _choose_splits(
        self, rows: TrainingSet, svm: SvmSettings, seed: int, progress: Progress
    ) -> tuple[list[Split], Provenance]:
        if self.confusion not in CONFUSIONS:
            raise ValueError(f"confusion must be one of {', '.join(CONFUSIONS)}")
        names = [self.confusion] if self.confusion in FLAT_NAMES else FLAT_NAMES
        chosen = subsample(rows.weights, MOST_ROWS, np.random.default_rng(seed))
        inputs, labels = rows.inputs[chosen], rows.labels[chosen]
        folds = inner_folds(labels, rows.groups[chosen], N_FOLDS, seed)
        tests = [folds == fold for fold in np.unique(folds)]
        jobs = [(name, test) for name in names for test in tests]
        results = Parallel(self.n_jobs, return_as="generator")(
            delayed(fit_and_predict)(name, inputs[~test], labels[~test], inputs[test], seed)
            for name, test in jobs
        )
        predicted = {name: np.empty_like(labels) for name in names}
        for done, (result, (name, test)) in enumerate(zip(results, jobs, strict=True), 1):
            predicted[name][test] = result
            progress("Flat classifiers", done / len(jobs), name)

        classes = np.arange(rows.labels.max() + 1)
        matrices = {
            name: confusion_matrix(labels, guesses, labels=classes, normalize="true")
            for name, guesses in predicted.items()
        }
        errors = {name: float(1 - np.diag(matrix).mean()) for name, matrix in matrices.items()}
        name = (min if self.confusion == "best" else max)(errors, key=errors.__getitem__)
        linkage = hierarchy.linkage(matrices[name], "ward")
        everything = np.ones(inputs.shape[1], bool)
        splits = [Split(left, right, everything) for left, right in branches(linkage)]
        clustering = Clustering(errors, name, _nested(matrices[name]), _nested(linkage))
        return splits, Provenance("ward", clustering=clustering)


def branches(linkage: Floats) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The classes on each side of every fork of a dendrogram, breadth first."""
    forks, queue = [], deque([hierarchy.to_tree(linkage)])
    while queue:
        fork = queue.popleft()
        forks.append((tuple(sorted(fork.left.pre_order())), tuple(sorted(fork.right.pre_order()))))
        queue.extend(child for child in (fork.left, fork.right) if not child.is_leaf())
    return forks


def _nested(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))
