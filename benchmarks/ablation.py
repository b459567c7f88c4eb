"""What does each part of the default recipe gain on unseen corpora? Each row leaves one out.

Every model is judged at the lowest threshold at which conversation raises no alert.
"""

from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed

from benchmarks.calls import N_CALM_OPENING, ScriptWriter, calibration_error, play, uar
from benchmarks.common import data_folder, print_table
from benchmarks.unseen import after_three_calm, conversations, model_without, turning_calls
from streamemo.model.classifiers import Classifier
from streamemo.model.network import LEAST_CHANCE
from streamemo.training import load_corpus

FOLDS = (["emodb"], ["banglaser"])  # two models for each row, each without these


@dataclass(frozen=True)
class NetworkAlone(Classifier):
    def probabilities(self, inputs):
        """Squared, which undoes the smoothing of its labels about as much as a tree does."""
        chances = np.exp(self.network(inputs)) / len(self.tree.classes) - LEAST_CHANCE
        return chances**2 / np.sum(chances**2, axis=1, keepdims=True)


def without_tree(model):
    plain, relative = (
        NetworkAlone(c.tree, c.network) for c in (model.classifier, model.baseline.classifier)
    )
    return replace(model, classifier=plain, baseline=replace(model.baseline, classifier=relative))


def changed(**parameters):
    return lambda model: model.with_parameters(**parameters)


# The further corpora to leave out, the changes to the settings, and a change to the model.
ROWS = {
    "The default recipe": ([], {}, replace),
    "The seconds rule in place of the score": ([], {}, lambda m: replace(m, alert_threshold=None)),
    "No check against cheer": ([], {}, changed(cheerful_odds=-99, not_cheerful_odds=-98)),
    "One reference for every caller": ([], {}, changed(usual_share=0, reference_odds=-2.5)),
    "No baseline": ([], {}, lambda model: replace(model, baseline=None)),
    "The tree on the network's scores": ([], {"n_learnt": 0}, replace),
    "The network alone": ([], {"n_learnt": 0}, without_tree),
    "No fading": ([], {"fading": 0}, replace),
    "No borrowed emotions": ([], {"borrowing": False}, replace),
    "No augmented copies": ([], {"augment": 0}, replace),
    "No laughter, Indonesian or children": (["emogator", "indowave", "speechocean"], {}, replace),
}


def score_fold(data, row, corpora):
    """For each corpus, its name and its figures."""
    left_out, settings, change = ROWS[row]
    model = change(model_without(data, "default", corpora + left_out, **settings))
    peak = max(call.peak for calls in conversations(data, model, [0]).values() for call in calls)
    results = []
    for corpus in [*corpora, "nemo", "emovo"]:
        writer = ScriptWriter(load_corpus(data / corpus))
        angry, cheerful = (play(turning_calls(writer, e), model) for e in ("anger", "happiness"))
        caught = np.mean([call.passed_after(N_CALM_OPENING, peak) for call in angry])
        mistaken = np.mean([call.peak > peak for call in cheerful])
        outcomes = after_three_calm(writer, model)
        results.append((corpus, (caught, mistaken, uar(outcomes), calibration_error(outcomes))))
    return results


def measure(data, row):
    folds = Parallel(-1)(delayed(score_fold)(data, row, corpora) for corpora in FOLDS)
    corpora, figures = zip(*(result for fold in folds for result in fold), strict=True)
    weights = [1 / corpora.count(corpus) for corpus in corpora]  # each corpus counts once
    return [row, *(f"{100 * mean:.1f}" for mean in np.average(figures, 0, weights))]


if __name__ == "__main__":
    folder = data_folder()
    headings = ["Percent", "Escalations alerted", "Cheerful alerted", "UAR", "Calibration error"]
    print_table(headings, (measure(folder, row) for row in ROWS))
