"""Move rows along the difference between an actor's emotion and that actor's neutral speech.

Ordinary speech has words, voices and microphones that acted corpora lack. Left all neutral, it
would teach that anything unfamiliar is calm. So a speaker who is only ever neutral borrows
emotions: each row is moved by some actor's shift, and takes that shift's label.

Acted emotions are plainer than callers'. So an actor's row may fade: it is moved back along its
own shift.
"""

import numpy as np

from streamemo.arrays import Floats, Ints
from streamemo.training.sampling.table import RowTable, number_pairs
from streamemo.training.training_set import means_by

BORROWED_STRENGTH = (0.6, 1.4)


class EmotionShifts:
    def __init__(self, table: RowTable, fading: float) -> None:
        """Acted emotions lose up to `fading` of their strength."""
        self._table, self._fading = table, fading
        chances = table.weights * table.lends  # of being the lender, the same for each emotion
        chances /= np.bincount(table.labels, chances + 1e-12)[table.labels]
        self._cumulative = np.cumsum(chances)
        self._lent_shares = np.bincount(table.labels, chances) / (chances.sum() or 1)

        # A cell is one emotion of one session. Its shift is its mean less the session's neutral.
        _, first, self._cells, _ = np.unique_all(number_pairs(table.sessions, table.labels))
        neutral_cells = np.zeros(table.sessions.max() + 1, int)
        neutral_cells[table.sessions[table.calm]] = self._cells[table.calm]
        means = means_by(table.inputs, self._cells)
        neutral_means = means[neutral_cells[table.sessions[first]]]
        self._shifts = (means - neutral_means) * table.lends[first, None]

    def apply(self, rows: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """These rows' inputs, moved at random, and their labels."""
        table, borrows = self._table, self._table.borrows[rows]
        lenders = np.searchsorted(self._cumulative, rng.uniform(0, self._cumulative[-1], len(rows)))
        lenders = np.where(borrows, lenders, rows)
        borrowed = rng.uniform(*BORROWED_STRENGTH, len(rows))
        strengths = np.where(borrows, borrowed, -self._fading * rng.random(len(rows))).astype("f4")
        moved = table.inputs[rows] + strengths[:, None] * self._shifts[self._cells[lenders]]
        return moved, table.labels[lenders]

    def class_shares(self, weights: Floats) -> Floats:
        """How often each label comes out, if rows are drawn by these weights."""
        labels, borrows = self._table.labels, self._table.borrows
        own = np.bincount(labels, weights * ~borrows)
        shares: Floats = (own + self._lent_shares * (weights @ borrows)) / weights.sum()
        return shares
