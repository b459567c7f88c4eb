"""Draw training rows as they might come on a call: a little differently each time."""

from dataclasses import dataclass

import numpy as np

from streamemo.arrays import Floats, Ints
from streamemo.training.sampling.baselines import pick_calm, subtract_random_baselines
from streamemo.training.sampling.emotion_shifts import EmotionShifts
from streamemo.training.sampling.table import RowTable
from streamemo.training.training_set import TrainingSet, balanced

PIECE_ROWS = 2048


@dataclass(frozen=True)
class RowSampler:
    table: RowTable
    shifts: EmotionShifts
    rng: np.random.Generator
    calm_picks: Ints | None = None  # if given, each row is drawn less a baseline made from these

    @property
    def rows(self) -> Ints:
        """Those that can be drawn. With baselines, a row's session needs another calm row."""
        if self.calm_picks is None:
            return np.arange(len(self.table.labels))
        return np.flatnonzero(self.calm_picks[:, 0] >= 0)

    def draw(self, rows: Ints) -> tuple[Floats, Ints]:
        """The inputs and labels of these rows."""
        inputs, labels = self.shifts.apply(rows, self.rng)
        if self.calm_picks is not None:
            inputs = subtract_random_baselines(inputs, self.calm_picks[rows], self.table, self.rng)
        return inputs, labels

    def draw_all(self) -> TrainingSet:
        """Each of `rows` once."""
        rows = self.rows
        pieces = map(self.draw, in_pieces(rows))
        inputs, labels = map(np.concatenate, zip(*pieces, strict=True))
        weights = balanced(labels, self.table.weights[rows])
        return TrainingSet(inputs, labels, self.table.groups[rows], weights)


def make_samplers(table: RowTable, fading: float, baseline: bool, seed: int) -> list[RowSampler]:
    """One for the plain tree and, if every emotion has rows with a baseline, one for that tree."""
    rng, shifts = np.random.default_rng(seed), EmotionShifts(table, fading)
    picks = pick_calm(table.calm, table.sessions, table.clips, rng)
    plain, relative = RowSampler(table, shifts, rng), RowSampler(table, shifts, rng, picks)
    has_every_emotion = set(table.labels[relative.rows]) == set(table.labels)
    return [plain, relative] if baseline and has_every_emotion else [plain]


def in_pieces(rows: np.ndarray) -> list[np.ndarray]:
    """So that what is worked out from them stays small."""
    return np.array_split(rows, len(rows) // PIECE_ROWS + 1)
