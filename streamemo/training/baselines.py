"""Give training rows the baselines that they would have on a call.

A session is one speaker on one line: a speaker's clips in one augmented copy.
"""

import numpy as np
from scipy import linalg, sparse

from streamemo.arrays import Bools, Floats, Ints
from streamemo.model.voices import length_weight, relative

MOST_CALM = 6
N_IDENTITY_AXES = 32
FEWEST_SESSIONS = 24  # with fewer, axes that tell them apart tell nothing about new voices
BORROWED_STRENGTH = (0.6, 1.4)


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
    inputs: Floats, duration_s: Floats, picks: Ints, rng: np.random.Generator
) -> Floats:
    """Each row less the baseline of a random number of its picks."""
    used = (np.arange(MOST_CALM) <= rng.integers(1, MOST_CALM, size=(len(picks), 1))) & (picks >= 0)
    weights = length_weight(duration_s)[picks] * used
    pieces = [slice(at, at + 2048) for at in range(0, len(inputs), 2048)]
    return np.concatenate([relative(inputs[p], inputs[picks[p]], weights[p]) for p in pieces])


def is_ordinary(calm: Bools, sessions: Ints) -> Bools:
    """Whether each row's speaker only ever speaks neutrally."""
    return np.asarray(np.bincount(sessions, ~calm)[sessions] == 0)


def borrow_emotions(
    inputs: Floats,
    labels: Ints,
    neutral: int,
    sessions: Ints,
    weights: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Ints]:
    """Lend emotions to speakers who only ever speak neutrally. Returns what to add to each row,
    and its new label.

    Ordinary speech has words, voices and microphones that acted corpora lack. Left all neutral, it
    teaches a tree that anything unfamiliar is calm. So most of its rows are moved by the difference
    between some actor's emotion and the same actor's neutral.
    """
    n_classes = int(labels.max()) + 1
    cells = sessions * n_classes + labels
    size = (int(sessions.max()) + 1) * n_classes
    borrows = is_ordinary(labels == neutral, sessions)
    ordinary = np.flatnonzero(borrows)
    lends = ~borrows & (np.bincount(sessions, labels == neutral) > 0)[sessions]
    shifts, labels = np.zeros_like(inputs), labels.copy()
    if len(ordinary) and lends.any():
        chances = weights * lends / np.bincount(labels, weights * lends)[labels].clip(1e-9)
        lenders = rng.choice(len(labels), len(ordinary), p=chances / chances.sum())
        means = _means(inputs, cells, size)
        shift = means[cells[lenders]] - means[sessions[lenders] * n_classes + neutral]
        shifts[ordinary] = shift * rng.uniform(*BORROWED_STRENGTH, (len(ordinary), 1))
        labels[ordinary] = labels[lenders]
    return shifts, labels


def identity_axes(inputs: Floats, sessions: Ints) -> Floats | None:
    """The axes that best tell sessions apart whatever the emotion: (n_inputs, n_axes)."""
    counts = np.bincount(sessions)
    if len(counts) < FEWEST_SESSIONS:
        return None
    means = _means(inputs, sessions, len(counts))
    within = np.cov((inputs - means[sessions]).T)
    lean = min(0.02 + inputs.shape[1] / len(inputs), 1.0)  # on the variances, when rows are few
    within = (1 - lean) * within + np.diag(lean * np.diag(within) + 1e-4)
    between = np.cov(means.T, aweights=counts / (counts + 10))  # a short session's mean is noisy
    axes: Floats = linalg.eigh(between, within)[1][:, -min(N_IDENTITY_AXES, len(counts) - 1) :]
    return axes.astype(np.float32)


def _means(rows: Floats, keys: Ints, n_keys: int) -> Floats:
    members = sparse.csr_array(
        (np.ones(len(keys), np.float32), (keys, np.arange(len(keys)))), (n_keys, len(keys))
    )
    means: Floats = members @ rows / np.maximum(members.sum(axis=1), 1)[:, None]
    return means
