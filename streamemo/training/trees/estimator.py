"""What the GA and Ward trainers share: everything but the choice of splits."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from streamemo.arrays import Floats, Labels
from streamemo.errors import ModelError
from streamemo.features import FeatureSet
from streamemo.model.classifiers import Classifier
from streamemo.model.model import Model
from streamemo.model.projection import Projection
from streamemo.model.provenance import Provenance
from streamemo.training.extraction.projection import fit_projection, project
from streamemo.training.progress import Progress, silent
from streamemo.training.training_set import TrainingSet, balanced
from streamemo.training.trees.svm import Split, SvmSettings, fit_tree


class TreeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier. Classes count equally, however many rows each has."""

    svm: SvmSettings | None
    standardise: bool
    random_state: Any

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        weights: Floats | None = None,
        progress: Progress = silent,
    ) -> Self:
        """`groups` names each row's speaker; every fold inside the search keeps them apart.
        `weights` shares a class's weight among its rows."""
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        check_consistent_length(X, groups, weights)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("a tree needs at least two classes, and y has only one class")
        groups = np.unique_inverse(np.arange(len(y)) if groups is None else groups).inverse_indices
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        svm = self.svm or SvmSettings()

        self.projection_ = Projection(*np.array([[0], [1]], np.float32).repeat(X.shape[1], 1))
        if self.standardise:
            self.projection_ = fit_projection(X, None, seed)
            X = project(self.projection_, X)
        rows = TrainingSet(X, labels, groups, balanced(labels, weights))
        splits, self.provenance_ = self._choose_splits(rows, svm, seed, progress)

        self.tree_ = fit_tree(tuple(map(str, self.classes_)), rows, splits, svm, seed, progress)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        inputs = self.projection_(X) if self.standardise else X
        return self.tree_.probabilities(inputs.astype(float))  # so batch size changes no digit

    def predict(self, X: Any) -> Labels:
        best = self.predict_proba(X).argmax(axis=1)
        predicted: Labels = self.classes_[best]
        return predicted

    def to_model(self, features: FeatureSet) -> Model:
        """A model that `listen` can use, if the tree was fitted on those features."""
        check_is_fitted(self)
        if self.n_features_in_ != len(features.names):
            raise ModelError(
                f"the tree has {self.n_features_in_} features, but {features.name} has "
                f"{len(features.names)}"
            )
        priors = (1 / len(self.classes_),) * len(self.classes_)
        return Model(features, self.projection_, Classifier(self.tree_), priors, self.provenance_)

    def _choose_splits(
        self, rows: TrainingSet, svm: SvmSettings, seed: int, progress: Progress
    ) -> tuple[list[Split], Provenance]:
        """The splits in breadth-first order, and a record of how they were found."""
        raise NotImplementedError
