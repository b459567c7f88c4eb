"""The sample of its training rows that a model carries, so that it can be adapted."""

import numpy as np

from streamemo.events import NEUTRAL
from streamemo.model.adaptation import Memory
from streamemo.model.model import Model
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.extraction.projection import project
from streamemo.training.sampling.sampler import make_samplers
from streamemo.training.sampling.table import make_table
from streamemo.training.training_set import subsample

MOST_ROWS, MOST_VALUES = 2000, 256_000  # for each of its two trees
NEUTRAL_WEIGHT = 4.0  # against each other emotion: calm speech is what must stay as it was


def make_memory(model: Model, examples: Examples, fading: float, seed: int) -> Memory:
    table = make_table(examples, project(model.projection, examples.features), model.parameters)
    n_rows, samples = min(MOST_ROWS, MOST_VALUES // table.inputs.shape[1]), []
    for sampler in make_samplers(table, fading, model.baseline is not None, seed):
        rows = sampler.draw_all()
        weights = rows.weights * np.where(table.classes[rows.labels] == NEUTRAL, NEUTRAL_WEIGHT, 1)
        samples.append(rows.inputs[subsample(weights, n_rows, sampler.rng)].astype(np.float16))
    return Memory(samples[0], samples[1] if len(samples) > 1 else None)
