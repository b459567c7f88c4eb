"""Draw training rows as they might come on a call: a little differently each time."""

import numpy as np

from streamemo.arrays import Bools, Floats, Ints
from streamemo.events import NEUTRAL
from streamemo.model.baseline import length_weight
from streamemo.training.extraction.extract import Examples, is_harsh
from streamemo.training.folds import means_by
from streamemo.training.sampling.baselines import identity_axes, less_baselines, pick_calm

BORROWED_STRENGTH = (0.6, 1.4)
BORROWED_WEIGHT = 0.5  # of a row whose emotion is borrowed: it is only roughly right
HARSH_WEIGHT = 0.6
ORDINARY_VOICE_WEIGHT = 6.0  # only in ordinary speech does one voice say many different things


class Lessons:
    """Ordinary speech has words, voices and microphones that acted corpora lack. Left all neutral,
    it teaches that anything unfamiliar is calm. So a speaker who is only ever neutral borrows
    emotions: each row moves by the difference between an actor's emotion and that actor's neutral.
    """

    def __init__(self, examples: Examples, inputs: Floats, fading: float, seed: int) -> None:
        """Acted emotions lose up to `fading` of their strength."""
        self.inputs, self._fading = inputs, fading
        self.classes, self.labels = np.unique(examples.labels, return_inverse=True)
        self.groups = examples.groups
        self._sessions = sessions = _numbered(self.groups, examples.copy)
        self._named = examples.named
        corpora = np.unique_inverse([clip.corpus for clip in examples.clips]).inverse_indices
        self._corpora = corpora[examples.clip_index]
        self._rng = np.random.default_rng(seed)
        self._lengths = length_weight(examples.duration_s)

        calm = self._named & (examples.labels == NEUTRAL)
        if len({examples.clips[index].voice for index in examples.clip_index[calm]}) < 2:
            calm[:] = False
        self._picks = pick_calm(calm, sessions, examples.clip_index, self._rng)

        only_calm = (np.bincount(sessions, ~calm) == 0)[sessions]
        lends = ~only_calm & np.isin(sessions, sessions[calm])
        self._borrows = only_calm & lends.any()
        # A corpus counts by the root of its size, so that a large one does not drown a small one.
        self.weights: Floats = self._lengths / np.sqrt(np.bincount(self._corpora)[self._corpora])
        self.weights[is_harsh(examples.copy)] *= HARSH_WEIGHT
        self.weights[self._borrows] *= BORROWED_WEIGHT
        chances = self.weights * lends
        chances /= np.bincount(self.labels, chances + 1e-12)[self.labels]
        self._chances = np.cumsum(chances)
        self._lent = np.bincount(self.labels, chances) / (chances.sum() or 1)  # by emotion

        # For each emotion of each session, its mean less that of the session's neutral.
        _, first, self._cells, _ = np.unique_all(_numbered(sessions, self.labels))
        neutral_cells = np.zeros(sessions.max() + 1, int)
        neutral_cells[sessions[calm]] = self._cells[calm]
        means = means_by(inputs, self._cells)
        self._shifts = (means - means[neutral_cells[sessions[first]]]) * lends[first, None]

    def drawable(self, *, relative: bool) -> Bools:
        """Every row or, if `relative`, those that have a baseline."""
        return (self._picks[:, 0] >= 0) | (not relative)

    def draw(self, rows: Ints, *, relative: bool) -> tuple[Floats, Ints]:
        """These rows' inputs, less a baseline if `relative`, and their labels."""
        rng, borrows = self._rng, self._borrows[rows]
        lenders = np.searchsorted(self._chances, rng.uniform(0, self._chances[-1], len(rows)))
        lenders = np.where(borrows, lenders, rows)
        borrowed = rng.uniform(*BORROWED_STRENGTH, len(rows))
        strengths = np.where(borrows, borrowed, -self._fading * rng.random(len(rows))).astype("f4")
        heard = self.inputs[rows] + strengths[:, None] * self._shifts[self._cells[lenders]]
        if relative:
            heard = less_baselines(heard, self.inputs, self._lengths, self._picks[rows], rng)
        return heard, self.labels[lenders]

    def class_shares(self, weights: Floats) -> Floats:
        """How often each emotion comes, if rows are drawn by these weights."""
        own = np.bincount(self.labels, weights * ~self._borrows)
        shares: Floats = (own + self._lent * (weights @ self._borrows)) / weights.sum()
        return shares

    def identity_axes(self) -> Floats | None:
        rows = self._named & (self._lengths == 1)
        weights = self.weights * np.where(self._borrows, ORDINARY_VOICE_WEIGHT, 1)
        return identity_axes(
            self.inputs[rows], self._sessions[rows], self._corpora[rows], weights[rows]
        )


def _numbered(major: Ints, minor: Ints) -> Ints:
    """A number for each pair."""
    return np.unique_inverse(major * (minor.max() + 1) + minor).inverse_indices
