"""Train a network for each tree, and work out the outputs that the tree is fitted on.

Those come from members that never met the speaker, as on a call, so the tree's calibration
holds. This is stacked generalisation (Wolpert 1992).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from streamemo.arrays import Floats, Ints
from streamemo.model.network import Network
from streamemo.training.network.ensemble import FoldEnsemble
from streamemo.training.progress import Progress, silent
from streamemo.training.sampling.sampler import RowSampler, in_pieces
from streamemo.training.training_set import TrainingSet, subsample

N_MEMBERS = 5
N_INPUTS = 128  # of the finished networks
MOST_COVARIANCE_ROWS = 16_000
STAGES = ("The network", "The network for baselines")


def fit_networks(
    samplers: Sequence[RowSampler],
    folds: Ints,
    n_features: int,
    seed: int,
    progress: Progress = silent,
) -> tuple[Floats, list[Network], list[TrainingSet]]:
    """The axes of the inputs that the networks take; then each sampler's network and its outputs.

    With `n_features` at 0, those are the classes' scores.
    """
    table = samplers[0].table
    ensembles = [FoldEnsemble(sampler, folds, seed) for sampler in samplers]
    for sampler, ensemble, stage in zip(samplers, ensembles, STAGES, strict=False):
        ensemble.fit(stage, progress)
        if n_features:
            rows = sampler.rows[
                subsample(table.weights[sampler.rows], MOST_COVARIANCE_ROWS, sampler.rng)
            ]
            ensemble.give_features(sampler.draw(rows)[0], n_features)
    sample = table.inputs[:: len(table.inputs) // MOST_COVARIANCE_ROWS + 1]
    axes, networks = reduce_inputs(ensembles, sample, N_INPUTS)
    return axes, networks, list(map(_outputs, samplers, ensembles, strict=True))


def reduce_inputs(
    ensembles: Sequence[FoldEnsemble], inputs: Floats, n_axes: int
) -> tuple[Floats, list[Network]]:
    """The axes of `inputs` that matter most to these ensembles, and networks that take those."""
    hidden = np.concatenate([ensemble.hidden for ensemble in ensembles], axis=1)
    covariance = hidden.T @ np.cov(inputs.T, dtype=np.float32) @ hidden  # of the hidden sums
    mixes = linalg.eigh(covariance, driver="evd")[1][:, -min(n_axes, len(hidden)) :]
    layers = np.split(mixes.T, len(ensembles), axis=1)
    networks = list(map(FoldEnsemble.averaged, ensembles, layers, strict=True))
    return (hidden @ mixes).astype(np.float32), networks


def _outputs(sampler: RowSampler, ensemble: FoldEnsemble) -> TrainingSet:
    drawn = sampler.draw_all()
    pieces = map(
        ensemble.out_of_fold_outputs, in_pieces(drawn.inputs), in_pieces(sampler.rows), strict=True
    )
    return replace(drawn, inputs=np.concatenate(list(pieces)))
