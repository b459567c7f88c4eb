"""Several small networks, each of which is trained without one fold of the speakers."""

from dataclasses import replace
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval
from scipy import linalg

from streamemo.arrays import Floats, Ints
from streamemo.model.network import Network, gated, scores
from streamemo.training.network.adamw import AdamW
from streamemo.training.progress import Progress, silent
from streamemo.training.sampling.sampler import RowSampler

N_UNITS = 96  # in each member
N_PASSES, BATCH, FEWEST_STEPS, MOST_STEPS = 16, 512, 250, 2400
RATE, WARM_UP_STEPS, DECAY = 3e-3, 100, 2.0
# By the number of rows, since few are soon learnt by heart. The inputs' mean variance is 1.
NOISE = {2_000: 0.7, 20_000: 0.4}
DROPOUT = 0.45
SMOOTHING = 0.15  # of the labels: listeners often hear another emotion than the one acted
N_RANDOM_ROWS = 4096


class FoldEnsemble:
    """The members lie side by side in the same matrices, so that one product serves them all.

    `folds` has a number for each row of the sampler's table.
    """

    def __init__(self, sampler: RowSampler, folds: Ints, seed: int) -> None:
        self._sampler, self._folds, self._n_members = sampler, folds, int(folds.max()) + 1
        self._rng = np.random.default_rng(seed)
        n_inputs, n_classes = sampler.table.inputs.shape[1], len(sampler.table.classes)
        n_units = self._n_members * N_UNITS
        hidden = self._rng.standard_normal((n_inputs, 2 * n_units), np.float32)
        hidden /= (3 * n_inputs) ** 0.5
        # Gates and values are kept apart, because autograd is slow to take a slice's gradient.
        self._gives_scores = True
        self._arrays: list[Floats] = [
            *(half.copy() for half in np.hsplit(hidden, 2)),
            *np.zeros((2, n_units), np.float32),
            np.zeros((self._n_members, N_UNITS, n_classes), np.float32),
        ]

    @property
    def hidden(self) -> Floats:
        """The first layer, as a `Network` has it."""
        return np.hstack(self._arrays[:2])

    def fit(self, stage: str = "", progress: Progress = silent) -> None:
        """Rows are drawn by their weights, and the emotions count equally."""
        sampler, rng = self._sampler, self._rng
        weights = np.zeros_like(sampler.table.weights)
        weights[sampler.rows] = sampler.table.weights[sampler.rows]
        shares = sampler.shifts.class_shares(weights)
        smoothed = (1 - SMOOTHING) * np.eye(len(shares)) + SMOOTHING / len(shares)
        targets = (smoothed / (shares[:, None] * len(shares))).astype(np.float32)  # by label
        n_rows = np.count_nonzero(weights)
        n_steps = int(np.clip(N_PASSES * n_rows / BATCH, FEWEST_STEPS, MOST_STEPS))
        batches = rng.choice(len(weights), (n_steps, BATCH), p=weights / weights.sum())
        # Fresh random numbers for each step would take as long as the step.
        noise = rng.standard_normal((N_RANDOM_ROWS, sampler.table.inputs.shape[1]), np.float32)
        noise *= np.interp(n_rows, list(NOISE), list(NOISE.values()))
        survives = rng.random((N_RANDOM_ROWS, self._n_members * N_UNITS)) > DROPOUT
        dropouts = survives / np.float32(1 - DROPOUT)
        optimiser = AdamW(self._arrays, DECAY)
        for step, rows in enumerate(batches):
            inputs, labels = sampler.draw(rows)
            inputs += noise[rng.integers(N_RANDOM_ROWS, size=BATCH)]
            dropout = dropouts[rng.integers(N_RANDOM_ROWS, size=BATCH)]
            learns = self._folds[rows] != np.arange(self._n_members)[:, None]
            gradients = _gradients(
                self._arrays, inputs, dropout, targets[labels] * learns[..., None]
            )
            optimiser.step(
                gradients, RATE * min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / n_steps)
            )
            progress(stage, (step + 1) / n_steps, "")

    def give_features(self, inputs: Floats, n_features: int) -> None:
        """From now on, give the units' principal components over these inputs, in place of scores.

        Each member estimates the same components from its own units, so any can stand in for all.
        """
        units = _units(self._arrays, inputs)
        centred = units - units.mean(axis=0)
        axes = linalg.eigh(centred.T @ centred, driver="evd")[1][:, ::-1][:, :n_features]
        components = centred @ axes
        components /= components.std()
        members = np.hsplit(units, self._n_members)
        self._arrays[-1] = np.stack([linalg.lstsq(u, components, 1e-3)[0] for u in members])
        self._gives_scores = False

    def out_of_fold_outputs(self, inputs: Floats, rows: Ints) -> Floats:
        """Each row's, by the member that was trained without its speaker."""
        outputs = _logits(self._arrays, inputs)[self._folds[rows], range(len(rows))]
        return scores(outputs) if self._gives_scores else outputs

    def averaged(self, hidden: Floats) -> Network:
        """The members as one network, with this in place of its first layer."""
        _, _, gate_biases, value_biases, output = self._arrays
        biases = np.concatenate((gate_biases, value_biases))
        mean = np.concatenate(output) / self._n_members
        return Network(hidden.astype(np.float16), biases, mean, self._gives_scores)


def member(network: Network, fold: int) -> Network:
    """Of an averaged network, only the member that was trained without this fold."""
    is_kept = np.arange(len(network.output)) // N_UNITS == fold
    return replace(network, output=network.output * (is_kept / is_kept.mean())[:, None])


def _units(arrays: list[Floats], inputs: Floats) -> Floats:
    to_gates, to_values, gate_biases, value_biases, _ = arrays
    return gated(inputs @ to_gates + gate_biases, inputs @ to_values + value_biases)


def _logits(arrays: list[Floats], inputs: Floats, dropout: Floats | float = 1.0) -> Floats:
    """Of shape (n_members, n_rows, n_classes)."""
    units = _units(arrays, inputs) * dropout
    logits: Floats = units.reshape((len(inputs), -1, N_UNITS)).swapaxes(0, 1) @ arrays[-1]
    return logits


def _cross_entropy(arrays: list[Floats], inputs: Floats, dropout: Floats, targets: Floats) -> Any:
    logits = _logits(arrays, inputs, dropout)
    logits = logits - getval(logits).max(axis=-1, keepdims=True)
    return (targets * (anp.log(anp.exp(logits).sum(axis=-1, keepdims=True)) - logits)).sum()


_gradients = autograd.grad(_cross_entropy)
