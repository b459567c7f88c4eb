"""Several small networks, each of which is trained without one fold of the speakers."""

import numpy as np

from streamemo.arrays import Floats, Ints
from streamemo.model.network import Network, gates_and_values, scores, softmax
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
        width = 2 * self._n_members * N_UNITS
        self.hidden = self._rng.standard_normal((n_inputs, width), np.float32)
        self.hidden /= (3 * n_inputs) ** 0.5
        self._biases = np.zeros(width, np.float32)
        self._output = np.zeros((self._n_members, N_UNITS, n_classes), np.float32)

    def fit(self, stage: str = "", progress: Progress = silent) -> None:
        """AdamW on the cross-entropy. Rows are drawn by weight, and classes count equally."""
        sampler, rng = self._sampler, self._rng
        weights = np.zeros_like(sampler.table.weights)
        weights[sampler.rows] = sampler.table.weights[sampler.rows]
        class_weights = 1 / (sampler.shifts.class_shares(weights) * len(sampler.table.classes))
        n_rows = np.count_nonzero(weights)
        n_steps = int(np.clip(N_PASSES * n_rows / BATCH, FEWEST_STEPS, MOST_STEPS))
        batches = rng.choice(len(weights), (n_steps, BATCH), p=weights / weights.sum())
        # Fresh random numbers for each step would take as long as the step.
        noise = rng.standard_normal((N_RANDOM_ROWS, len(self.hidden)), np.float32)
        noise *= np.interp(n_rows, list(NOISE), list(NOISE.values()))
        survives = rng.random((N_RANDOM_ROWS, self._n_members * N_UNITS)) > DROPOUT
        keeps = survives / np.float32(1 - DROPOUT)
        parameters = self.hidden, self._biases, self._output
        means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
        for step, rows in enumerate(batches):
            inputs, labels = sampler.draw(rows)
            inputs += noise[rng.integers(N_RANDOM_ROWS, size=BATCH)]
            kept = keeps[rng.integers(N_RANDOM_ROWS, size=BATCH)]
            learns = self._folds[rows] != np.arange(self._n_members)[:, None]
            row_weights = (class_weights[labels] * learns).astype("f4")
            gradients = self._gradients(inputs, labels, row_weights, kept)
            rate = RATE * min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / n_steps)
            for values, gradient, mean, square in zip(
                parameters, gradients, means, squares, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                values -= rate * (DECAY * values + mean / (np.sqrt(square) + 1e-6))
            progress(stage, (step + 1) / n_steps, "")

    def out_of_fold_scores(self, inputs: Floats, rows: Ints) -> Floats:
        """Each row's scores by the member that was trained without its speaker."""
        units = np.multiply(*gates_and_values(inputs, self.hidden, self._biases))
        return scores((self._by_member(units) @ self._output)[self._folds[rows], range(len(rows))])

    def averaged(self, hidden: Floats) -> Network:
        """The members as one network, with this in place of its first layer."""
        output = np.concatenate(self._output) / self._n_members
        return Network(hidden.astype(np.float16), self._biases, output)

    def _gradients(
        self, inputs: Floats, labels: Ints, weights: Floats, kept: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """`weights` is (n_members, n_rows)."""
        gates, values = gates_and_values(inputs, self.hidden, self._biases)
        units = gates * values * kept
        errors = softmax(self._by_member(units) @ self._output)
        errors -= SMOOTHING / errors.shape[-1]
        errors[:, range(len(labels)), labels] -= 1 - SMOOTHING
        errors *= weights[..., None]
        back = (errors @ self._output.mT).swapaxes(0, 1).reshape(units.shape) * kept
        back = np.hstack((back * values * (gates > 0), back * gates))
        return inputs.T @ back, back.sum(axis=0), self._by_member(units).mT @ errors

    def _by_member(self, units: Floats) -> Floats:
        return units.reshape(len(units), self._n_members, N_UNITS).swapaxes(0, 1)
