"""Both papers' experiments, the trees against a flat SVM, and the cost of training."""

import os
import subprocess
import tempfile
import time
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import recall_score
from sklearn.model_selection import GroupKFold, PredefinedSplit, cross_val_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.common import STREAMEMO, peak_memory_mb, print_table, run_parts
from streamemo.training import (
    FeatureSet,
    GaSettings,
    Settings,
    SvmSettings,
    WardTree,
    evaluate_method,
    extract_features,
    load_corpus,
)
from streamemo.training.evaluation.predictions import predict
from streamemo.training.evaluation.scores import score
from streamemo.training.folds import assign_folds
from streamemo.training.pipeline import fit_model
from streamemo.training.trees.flat_classifiers import FLAT_NAMES, fit_and_predict, flat_classifier
from streamemo.training.trees.ga import evolve
from streamemo.training.trees.ga_fitness import make_fitness_sample

PAPER_TEST_CLIPS = {
    "neutral": 16,
    "anger": 25,
    "fear": 14,
    "happiness": 14,
    "sadness": 12,
    "disgust": 10,
    "boredom": 16,
}


def emodb_by_clip(data, features):
    """One row for each clip, at 16 kHz: the mean of its utterances, by length."""
    examples = extract_features(
        load_corpus(data / "emodb"), FeatureSet(features, 16000), telephone=False
    )
    clips, first = np.unique(examples.clip_index, return_index=True)
    weights = (examples.clip_index == clips[:, None]) * examples.duration_s
    return (
        weights @ examples.features / weights.sum(1, keepdims=True),
        examples.labels[first],
        examples.groups[first],
    )


def ga_paper(data):
    """The paper's own split, which has the same speakers on both sides."""
    clips = load_corpus(data / "emodb")
    labels = np.array([clip.emotion for clip in clips])
    rows = []
    for augment in (0, 2):
        settings = Settings("ga", FeatureSet("is09", 16000), False, augment, baseline=False)
        examples = extract_features(clips, settings.features, telephone=False, augment=augment)
        results = []
        for seed in range(10):
            rng, test = np.random.default_rng(seed), np.zeros(len(clips), bool)
            for emotion, n_clips in PAPER_TEST_CLIPS.items():
                test[rng.choice(np.flatnonzero(labels == emotion), n_clips, replace=False)] = True
            scores = score(_train_and_test(examples, replace(settings, seed=seed), test), test)
            results.append((np.mean([node.recalls for node in scores.nodes]), scores.uar))
        means, spreads = 100 * np.mean(results, 0), 100 * np.std(results, 0, ddof=1)
        rows.append(
            [
                f"ours, --augment {augment}",
                *(f"{m:.2f} ± {s:.1f}" for m, s in zip(means, spreads, strict=True)),
            ]
        )
    print_table(["", "mean node recall", "UAR"], [["paper, one split", 89.06, "about 77"], *rows])


def _train_and_test(examples, settings, test):
    tested = test[examples.clip_index]
    model = fit_model(examples.where(~tested), replace(settings, speech_check=False))
    return predict(model, examples.where(tested & (examples.copy == 0)))


def ward_paper(data):
    """The paper's two tables, with ten folds that keep speakers apart."""
    features, labels, groups = emodb_by_clip(data, "mfcc14")
    features, folds = scale(features), list(GroupKFold(10).split(features, labels, groups))

    def error(name, targets):
        wrong = [
            fit_and_predict(name, features[a], targets[a], features[b], 0) != targets[b]
            for a, b in folds
        ]
        return f"{100 * np.concatenate(wrong).mean():.2f}"

    trees = [WardTree(random_state=0).fit(features[a], labels[a], groups[a]) for a, _ in folds]
    wrong = [
        tree.predict(features[b]) != labels[b] for tree, (_, b) in zip(trees, folds, strict=True)
    ]
    flat = [error(name, labels) for name in FLAT_NAMES]
    print_table(
        ["error, %", *FLAT_NAMES, "Ward tree"],
        [["ours", *flat, f"{100 * np.concatenate(wrong).mean():.2f}"]],
    )

    tree = WardTree(random_state=0).fit(features, labels, groups)
    means = KMeans(2, n_init=20, random_state=0).fit_predict(tree.provenance_.clustering.confusion)
    sides = {
        "Ward": tree.classes_[list(tree.tree_.nodes[0].left)],
        "2-means": tree.classes_[means == means[0]],
    }
    rows = [
        [f"{how}: {', '.join(side)}", *(error(n, np.isin(labels, side)) for n in FLAT_NAMES)]
        for how, side in sides.items()
    ]
    print_table(["root error, %", *FLAT_NAMES], rows)


def speakers_apart(data):
    """UAR on telephone-band audio, with no augmentation and no baseline."""
    rows = []
    for corpus, folds in (("emodb", "loso"), ("cremad", 5)):
        clips = load_corpus(data / corpus)
        for features, network in (("is09", False), ("encoder", False), ("encoder", True)):
            settings = Settings(
                features=FeatureSet(features), augment=0, network=network, baseline=False
            )
            results = [
                evaluate_method(replace(settings, method=m), clips, folds)
                for m in ("flat", "ward", "ga")
            ]
            rows.append(
                [
                    corpus,
                    features,
                    network,
                    *(f"{100 * result.scores.uar:.1f}" for result in results),
                ]
            )
    print_table(["corpus", "features", "network", "flat SVM", "Ward tree", "GA tree"], rows)


def fitness_speed(data):
    """The root's search with our fitness, and with `cross_val_score` of an SVC in its place."""
    features, names, groups = emodb_by_clip(data, "is09")
    features, labels = scale(features).astype(np.float32), np.unique(names, return_inverse=True)[1]
    results = {"ours": [], "cross_val_score": []}
    for known, unknown in GroupKFold(5).split(features, labels, groups):
        folds = assign_folds(labels[known], groups[known], GaSettings.n_folds)
        ours = make_fitness_sample(known, labels[known], folds, SvmSettings())
        plain = _PlainFitness(ours, features, PredefinedSplit(np.sort(folds)))
        for name, sample in (("ours", ours), ("cross_val_score", plain)):
            began = time.process_time()
            with threadpool_limits(1):
                history = list(
                    evolve(
                        sample,
                        features,
                        GaSettings(),
                        np.random.default_rng(0),
                        lambda t, m: t.decisions(features, m),
                    )
                )
            cost_s = (time.process_time() - began) / (len(history) * GaSettings.population)
            side, mask = np.split(history[-1][0], [labels.max() + 1])
            svm = flat_classifier("svm").fit(features[known][:, mask], side[labels[known]])
            recall = recall_score(
                side[labels[unknown]], svm.predict(features[unknown][:, mask]), average="macro"
            )
            results[name].append((1000 * cost_s, 100 * recall))
    means = {name: np.mean(values, axis=0) for name, values in results.items()}
    rows = [
        [name, f"{ms:.2f}", f"{means['cross_val_score'][0] / ms:.1f}×", f"{recall:.1f}"]
        for name, (ms, recall) in means.items()
    ]
    print_table(
        ["fitness", "ms for each chromosome", "speed", "the root's recall on unseen speakers"], rows
    )


class _PlainFitness:
    def __init__(self, sample, features, folds):
        self.rows, self.labels, self._sample, self._folds = (
            sample.rows,
            sample.labels,
            features[sample.rows],
            folds,
        )

    def decisions(self, _features, masks):
        return masks

    def fitness(self, mask, goes_right):
        svm, sides = flat_classifier("svm"), goes_right[self.labels]
        return cross_val_score(
            svm, self._sample[:, mask], sides, cv=self._folds, scoring="balanced_accuracy"
        ).mean()


def training_time(data):
    """`train --method ga` with default settings and an empty feature cache."""
    rows = []
    for corpus in ("emodb", "cremad"):
        with tempfile.TemporaryDirectory() as folder:
            command = [
                *STREAMEMO,
                "train",
                data / corpus,
                "--method",
                "ga",
                "-o",
                f"{folder}/tree.joblib",
            ]
            began, quiet = time.monotonic(), subprocess.DEVNULL
            process = subprocess.Popen(
                command, env=os.environ | {"STREAMEMO_CACHE": folder}, stdout=quiet, stderr=quiet
            )
            peak_mb = peak_memory_mb(process)
            rows.append([corpus, f"{time.monotonic() - began:.0f}", f"{peak_mb:.0f}"])
    print_table(["corpus", "seconds", "peak MB, workers included"], rows)


if __name__ == "__main__":
    run_parts(ga_paper, ward_paper, speakers_apart, fitness_speed, training_time)
