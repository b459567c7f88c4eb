"""Give training rows the baselines that they would have on a call.

A session is one speaker on one line: a speaker's clips in one augmented copy.
"""

import numpy as np
from scipy import linalg

from streamemo.arrays import Bools, Floats, Ints
from streamemo.model.baseline import relative
from streamemo.training.folds import means_by

MOST_CALM = 6
N_IDENTITY_AXES = 48
CORPUS_PENALTY = 100.0
FEWEST_SESSIONS = 24  # with fewer, axes that tell them apart tell nothing about new voices


def pick_calm(calm: Bools, sessions: Ints, clips: Ints, rng: np.random.Generator) -> Ints:
    """For each row, `MOST_CALM` other calm rows of its session, or -1 where they run out. Those of
    other clips come first."""
    picks = np.full((len(calm), MOST_CALM), -1)
    order = np.argsort(sessions, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(sessions[order])) + 1):
        pool = rng.permutation(rows[calm[rows]])[:200]
        rank = rng.random((len(rows), len(pool))) + (clips[rows, None] == clips[pool])
        chosen = pool[np.argsort(rank + (rows[:, None] == pool), axis=1)[:, :MOST_CALM]]
        picks[rows, : chosen.shape[1]] = np.where(chosen == rows[:, None], -1, chosen)
    return picks


def less_baselines(
    heard: Floats, inputs: Floats, lengths: Floats, picks: Ints, rng: np.random.Generator
) -> Floats:
    """Each row of `heard` less the baseline of a random number of its `picks` among `inputs`."""
    used = (np.arange(MOST_CALM) <= rng.integers(1, MOST_CALM, size=(len(picks), 1))) & (picks >= 0)
    return relative(heard, inputs[picks], lengths[picks] * used)


def identity_axes(inputs: Floats, sessions: Ints, corpora: Ints, weights: Floats) -> Floats | None:
    """The axes that best tell sessions apart whatever the emotion: (n_inputs, n_axes).

    They ignore what tells corpora apart, or any two voices from one kind of call would seem alike.
    """
    _, _, sessions, counts = np.unique_all(sessions)
    if len(counts) < FEWEST_SESSIONS:
        return None
    means = means_by(inputs, sessions)
    residuals = (inputs - means[sessions]) * np.sqrt(weights / weights.sum(), dtype="f4")[:, None]
    within = (residuals.T @ residuals).astype(float)
    lean = min(0.02 + inputs.shape[1] / len(inputs), 1.0)  # on the variances, when rows are few
    within = (1 - lean) * within + np.diag(lean * np.diag(within) + 1e-4)
    centres = means_by(inputs, np.unique_inverse(corpora).inverse_indices)
    within += CORPUS_PENALTY * np.cov(centres.T, ddof=0)
    between = np.cov(means.T, aweights=counts / (counts + 10))  # a short session's mean is noisy
    axes: Floats = linalg.eigh(between, within)[1][:, -min(N_IDENTITY_AXES, len(counts) - 1) :]
    return axes.astype(np.float32)
