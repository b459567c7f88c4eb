"""The flat classifiers of the Ward paper."""

import warnings
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from streamemo.arrays import Floats, Labels

FLAT_NAMES = ("tree", "1nn", "3nn", "5nn", "7nn", "mlp", "svm")


def flat_classifier(name: str, seed: int = 0) -> Any:
    """For standardised features. The tree is CART on entropy, scikit-learn's nearest to C4.5."""
    if name == "tree":
        return DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=2, class_weight="balanced", random_state=seed
        )
    if name == "mlp":
        return MLPClassifier((32,), learning_rate_init=0.005, max_iter=100, random_state=seed)
    if name == "svm":
        return SVC(C=3, class_weight="balanced")
    return KNeighborsClassifier(int(name.removesuffix("nn")))


def fit_and_predict(name: str, known: Floats, labels: Labels, unknown: Floats, seed: int) -> Labels:
    classifier = flat_classifier(name, seed)
    if len(np.unique(labels)) < 2 or len(labels) < getattr(classifier, "n_neighbors", 0):
        classifier = DummyClassifier()
    with warnings.catch_warnings(action="ignore"):  # that the MLP has not quite converged
        predicted: Labels = classifier.fit(known, labels).predict(unknown)
    return predicted
