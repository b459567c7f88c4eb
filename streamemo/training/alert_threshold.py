"""Set a model's alert threshold from the scores of calls that hold no anger.

The calls are made of training utterances, and run through the live tone and alert stages. If the
model has networks, each speaker is heard by the member that was trained without them.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from streamemo.arrays import Floats, Ints
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.classifiers import Classifier
from streamemo.model.model import Model
from streamemo.training.calls.replay import Track, peak_evidence
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.network.ensemble import member
from streamemo.training.progress import Progress, silent

MOST_CALLS = 1500
N_CALM, N_OTHER = 4, 5  # a call opens calmly, and goes on in any emotion but anger
PASSING_SHARE = 0.03  # most of those are acted disgust, which is close to anger
FEWEST_UTTERANCES = 2.5  # of the strongest evidence: a sharp remark or two is not an episode


def find_alert_threshold(
    model: Model, examples: Examples, folds: Ints, seed: int, progress: Progress = silent
) -> float:
    """`folds` has each example's place in the networks' folds."""
    models = [_without_fold(model, fold) for fold in range(folds.max() + 1)]
    calls, peaks = made_up_calls(examples, np.random.default_rng(seed), with_anger=False), [0.0]
    for rows in calls:
        peaks.append(
            _peak(models[folds[rows[0]]], examples.features[rows], examples.duration_s[rows])
        )
        progress("The alert's threshold", (len(peaks) - 1) / len(calls), "")
    lowest = FEWEST_UTTERANCES * model.parameters.most_evidence
    return round(max(float(np.quantile(peaks, 1 - PASSING_SHARE)), lowest), 2)


def _without_fold(model: Model, fold: int) -> Model:
    def reduced(classifier: Classifier) -> Classifier:
        return replace(classifier, network=classifier.network and member(classifier.network, fold))

    baseline = model.baseline and replace(
        model.baseline, classifier=reduced(model.baseline.classifier)
    )
    return replace(model, classifier=reduced(model.classifier), baseline=baseline)


def made_up_calls(examples: Examples, rng: np.random.Generator, *, with_anger: bool) -> list[Ints]:
    """The rows of each call: one speaker on one line, who turns angry or else never does."""
    rows: dict[tuple[int, int, str], list[int]] = defaultdict(list)
    for row, key in enumerate(zip(examples.groups, examples.copy, examples.labels, strict=True)):
        rows[key].append(row)
    keys = [key for key in rows if (key[2] == ANGER) == with_anger and (*key[:2], NEUTRAL) in rows]
    calls = []
    for index in rng.permutation(len(keys))[:MOST_CALLS]:
        group, copy, emotion = keys[index]
        calm = np.resize(rng.permutation(rows[group, copy, NEUTRAL]), N_CALM + N_OTHER)
        other = np.resize(rng.permutation(rows[group, copy, emotion]), N_OTHER)
        calls.append(calm if emotion == NEUTRAL else np.concatenate((calm[:N_CALM], other)))
    return calls


def _peak(model: Model, features: Floats, durations_s: Floats) -> float:
    plain = model.classify(features)
    return peak_evidence(model, Track.spliced(plain.inputs, plain.voices, durations_s))
