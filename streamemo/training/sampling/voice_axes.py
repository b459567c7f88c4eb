"""Find the axes along which a live stream tells one voice from another."""

import numpy as np
from scipy import linalg

from streamemo.arrays import Floats
from streamemo.training.sampling.table import RowTable
from streamemo.training.training_set import means_by

N_AXES = 48
CORPUS_PENALTY = 100.0
FEWEST_SESSIONS = 24  # with fewer, axes that tell them apart tell nothing about new voices
ORDINARY_SPEECH_WEIGHT = 6.0  # only in ordinary speech does one voice say many different things


def find_voice_axes(table: RowTable) -> Floats | None:
    """The axes that best tell sessions apart whatever the emotion: (n_inputs, n_axes).

    They ignore what tells corpora apart, or any two voices from one kind of call would seem alike.
    """
    rows = table.named & (table.length_weights == 1)
    _, _, sessions, counts = np.unique_all(table.sessions[rows])
    if len(counts) < FEWEST_SESSIONS:
        return None
    inputs = table.inputs[rows]
    weights = (table.weights * np.where(table.borrows, ORDINARY_SPEECH_WEIGHT, 1))[rows]
    means = means_by(inputs, sessions)
    residuals = (inputs - means[sessions]) * np.sqrt(weights / weights.sum(), dtype="f4")[:, None]
    within = (residuals.T @ residuals).astype(float)
    shrinkage = min(0.02 + inputs.shape[1] / len(inputs), 1.0)  # to the diagonal, when rows are few
    within = (1 - shrinkage) * within + np.diag(shrinkage * np.diag(within) + 1e-4)
    centres = means_by(inputs, np.unique_inverse(table.corpora[rows]).inverse_indices)
    within += CORPUS_PENALTY * np.cov(centres.T, ddof=0)
    between = np.cov(means.T, aweights=counts / (counts + 10))  # a short session's mean is noisy
    axes: Floats = linalg.eigh(between, within)[1][:, -min(N_AXES, len(counts) - 1) :]
    return axes.astype(np.float32)
