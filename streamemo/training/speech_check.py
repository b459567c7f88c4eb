"""Fit a speech check, or take that of a bundled model."""

import numpy as np

from streamemo.arrays import Floats, Ints
from streamemo.features import FeatureSet
from streamemo.model.classifiers import NOT_SPEECH, SPEECH, SpeechCheck
from streamemo.model.loading import BUNDLED, load_model
from streamemo.training.extraction.projection import (
    fit_projection,
    followed_by,
    project,
)
from streamemo.training.training_set import TrainingSet, balanced, subsample
from streamemo.training.trees.input_scaling import relevant_axes
from streamemo.training.trees.svm import Split, SvmSettings, fit_tree

MOST_SPEECH_ROWS = 24_000
N_COMPONENTS, N_INPUTS = 256, 32
SVM = SvmSettings(n_support=600)


def fit_speech_check(speech: Floats, speakers: Ints, other: Floats, sources: Ints) -> SpeechCheck:
    """From the features of speech and of other sounds, with each row's speaker or recording."""
    kept = subsample(np.ones(len(speech)), MOST_SPEECH_ROWS, np.random.default_rng(0))
    features = np.concatenate((other, speech[kept]))
    labels = np.repeat([0, 1], [len(other), len(kept)])
    groups = np.concatenate((sources, sources.max() + 1 + speakers[kept]))
    projection = fit_projection(features, N_COMPONENTS)
    axes = relevant_axes(project(projection, features), labels, balanced(labels), N_INPUTS, 0)
    projection = followed_by(projection, axes)
    rows = TrainingSet(project(projection, features), labels, groups, balanced(labels))
    split = Split((0,), (1,), np.ones(N_INPUTS, bool))
    return SpeechCheck(projection, fit_tree((NOT_SPEECH, SPEECH), rows, [split], SVM, 0))


def bundled_speech_check(features: FeatureSet) -> SpeechCheck | None:
    """Users' corpora hold no hold music, so their models borrow a bundled model's check."""
    models = map(load_model, BUNDLED)
    return next((model.speech_check for model in models if model.features == features), None)
