"""Fit an `Adaptation` to a site's rows. `model/adaptation.py` says what its parts do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from streamemo.arrays import Floats, Ints
from streamemo.model.adaptation import TINY, Adaptation, Correction, corrected, tree_inputs
from streamemo.model.model import Model
from streamemo.model.tree import Tree
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.sampling.sampler import make_samplers
from streamemo.training.sampling.table import make_table
from streamemo.training.training_set import TrainingSet, subsample

FADING = 0.7  # a site's anger is also taught at down to 30% of its strength
FEWEST_ROWS, MOST_ROWS = 1500, 12_000  # drawn from the site's utterances
MEMORY_WEIGHT = 0.3  # of keeping the old answers on the memory, against learning the site's
DECAY, MOST_STEPS = 0.05, 60
DOUBTFUL = 0.25  # a label that the first fit finds this likely counts for half in the second
SITE_PENALTY = 100.0
N_SITE_ROWS_IN_TREE, ROWS_IN_GROUP = 1000, 20

FitTree = Callable[[TrainingSet], Tree]


@dataclass(frozen=True)
class _Rows:
    """For one of a model's classifiers. Probabilities are the model's, before this adaptation."""

    site: TrainingSet
    site_probabilities: Floats
    memory: Floats
    memory_probabilities: Floats


def fit_adaptation(model: Model, site: Examples, fit_tree: FitTree, seed: int) -> Adaptation:
    """`fit_tree` is called for the plain classifier first."""
    assert model.memory
    rng, corrections = np.random.default_rng(seed), []
    for rows in _draw_rows(model, site, seed):
        weights = _fit_weights(rows, rows.site.weights)
        believed = corrected(weights, rows.site.inputs, rows.site_probabilities)
        believed = believed[np.arange(len(believed)), rows.site.labels]
        weights = _fit_weights(rows, rows.site.weights * believed / (believed + DOUBTFUL))
        corrections.append(Correction(weights, fit_tree(_tree_rows(rows, weights, rng))))
    recogniser = _fit_site_odds(site.features, model.memory.inputs.astype(np.float32))
    return Adaptation(recogniser, corrections[0], corrections[1] if corrections[1:] else None)


def _draw_rows(model: Model, site: Examples, seed: int) -> list[_Rows]:
    """For the plain classifier and, if the site has calm speech to make baselines of, the other."""
    assert model.memory
    table = make_table(site, site.features, model.parameters, borrowing=False)
    places = np.array([model.emotions.index(emotion) for emotion in table.classes])
    samplers = make_samplers(table, FADING, model.memory.differences is not None, seed)
    classifiers = [model.classifier, *([model.baseline.classifier] if model.baseline else [])]
    drawn = []
    for sampler, memory, classifier in zip(
        samplers, (model.memory.inputs, model.memory.differences), classifiers, strict=False
    ):
        assert memory is not None
        sets = [sampler.draw_all() for _ in range(FEWEST_ROWS // len(sampler.rows) + 1)]
        kept = subsample(np.ones(len(sets) * len(sampler.rows)), MOST_ROWS, sampler.rng)
        inputs, labels, weights, originals = (
            np.concatenate(parts)[kept]
            for parts in zip(
                *((s.inputs, s.labels, s.weights, sampler.rows) for s in sets), strict=True
            )
        )
        if sampler.calm_picks is None:
            earlier = model.classify_inputs(inputs, inputs[:, :0]).probabilities
        else:
            earlier = model.classify_differences(table.inputs[originals], inputs)
        rows, memory = TrainingSet(inputs, places[labels], originals, weights), memory.astype("f4")
        drawn.append(_Rows(rows, earlier, memory, classifier.probabilities(memory)))
    return drawn


def _fit_weights(rows: _Rows, site_weights: Floats) -> Floats:
    """A multinomial regression, added to the old log probabilities. Its targets are the site's
    labels and, for the memory, the old answers. A site says nothing of emotions that it lacks."""
    site, n_emotions = rows.site, rows.memory_probabilities.shape[1]
    deviations = rows.memory.std(axis=0) + TINY
    scale = np.sqrt(deviations * np.sqrt(np.square(deviations).mean()))  # halfway to whitening
    inputs = np.concatenate((site.inputs, rows.memory)) / scale
    design = np.column_stack((inputs, np.ones(len(inputs)))).astype(np.float32)
    is_known = np.isin(np.arange(n_emotions), site.labels)
    offsets = np.log(
        np.concatenate(((rows.site_probabilities + TINY) * is_known, rows.memory_probabilities))
        + TINY**2
    )
    targets = np.concatenate((np.eye(n_emotions)[site.labels], rows.memory_probabilities))
    memory_weights = np.full(len(rows.memory), MEMORY_WEIGHT / len(rows.memory))
    shares = np.concatenate((site_weights / site_weights.sum(), memory_weights))[:, None]

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, n_emotions).astype(np.float32)
        logs = special.log_softmax(offsets + design @ weights, axis=1)
        errors = (shares * (np.exp(logs) - targets)).astype(np.float32)
        loss = DECAY / 2 * flat @ flat - np.sum(shares * targets * logs)
        return float(loss), (design.T @ errors).ravel() + DECAY * flat

    start, options = np.zeros(design.shape[1] * n_emotions), {"maxiter": MOST_STEPS}
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    weights: Floats = best.x.reshape(-1, n_emotions) / np.append(scale, 1)[:, None]
    return weights.astype(np.float32)


def _tree_rows(rows: _Rows, weights: Floats, rng: np.random.Generator) -> TrainingSet:
    """The site's rows and the memory's, with labels drawn from their corrected probabilities.

    So the tree learns every emotion, however few the site has, and is no surer than they are.
    """
    own = subsample(rows.site.weights, N_SITE_ROWS_IN_TREE, rng)
    inputs = np.concatenate((rows.site.inputs[own], rows.memory)).repeat(2, axis=0)
    earlier = np.concatenate((rows.site_probabilities[own], rows.memory_probabilities))
    chances = corrected(weights, inputs, earlier.repeat(2, axis=0))
    labels: Ints = (np.log(chances + TINY) + rng.gumbel(size=chances.shape)).argmax(axis=1)
    groups = np.arange(len(labels)) // ROWS_IN_GROUP
    return TrainingSet(tree_inputs(chances), labels, groups, np.ones(len(labels), np.float32))


def _fit_site_odds(site: Floats, memory: Floats) -> Floats:
    scale, is_site = memory.std(axis=0) + TINY, np.arange(len(site) + len(memory)) < len(site)
    regression = LogisticRegression(alpha=SITE_PENALTY, class_weight="balanced", max_iter=300)
    regression.fit(np.concatenate((site, memory)) / scale, is_site)
    return np.append(regression.coef_[0] / scale, regression.intercept_)[:, None].astype(np.float32)
