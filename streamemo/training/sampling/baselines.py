"""Give training rows the baselines that they might have on a call."""

import numpy as np

from streamemo.arrays import Bools, Floats, Ints
from streamemo.model.baseline import subtract_baselines
from streamemo.training.sampling.table import RowTable

MOST_CALM = 6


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


def subtract_random_baselines(
    inputs: Floats, picks: Ints, table: RowTable, rng: np.random.Generator
) -> Floats:
    """Each row of `inputs` less the baseline of two or more of its `picks` from the table."""
    used = (np.arange(MOST_CALM) <= rng.integers(1, MOST_CALM, size=(len(picks), 1))) & (picks >= 0)
    return subtract_baselines(inputs, table.inputs[picks], table.length_weights[picks] * used)
