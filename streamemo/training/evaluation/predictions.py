"""Predict each clip's emotion with a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamemo.arrays import Floats, Ints
from streamemo.events import NEUTRAL
from streamemo.model.baseline import CalmUtterances, length_weight
from streamemo.model.model import Model
from streamemo.training.corpus.clips import Clip
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.sampling.baselines import pick_calm

N_BASELINE_CLIPS = 3


@dataclass(frozen=True)
class Predictions:
    """One row for each clip, with the priors divided out. A clip with no utterance has zeros."""

    clips: Sequence[Clip]
    emotions: tuple[str, ...]
    probabilities: Floats
    with_baseline: Floats | None  # given three other neutral clips of the speaker, where they exist
    folds: Ints
    models: tuple[Model, ...]  # by fold; empty for the flat SVM


def predict(model: Model, examples: Examples) -> Predictions:
    """Pools each clip's utterances by their length. The speech check is not applied."""
    plain, with_baseline = model.classify(examples.features), None
    if model.baseline and len(plain.inputs) and any(clip.speaker for clip in examples.clips):
        picks = _baseline_rows(examples)
        weights = length_weight(examples.duration_s, model.parameters)[picks] * (picks >= 0)
        voices = plain.voices[picks] * (picks >= 0)[..., None]
        calm = CalmUtterances(plain.inputs[picks], voices, weights)
        calm = calm.in_voice(plain.voices, plain.anger, model.parameters)
        if calm.weights.any():
            with_baseline = pool(examples, model.apply_baseline(plain, calm))
    probabilities, folds = pool(examples, plain.probabilities), np.zeros(len(examples.clips), int)
    return Predictions(
        examples.clips, model.emotions, probabilities, with_baseline, folds, (model,)
    )


def _baseline_rows(examples: Examples) -> Ints:
    """For each row, the longest utterance of each of three other neutral clips of its speaker."""
    by_length = np.argsort(-examples.duration_s, kind="stable")
    calm = np.zeros(len(by_length), bool)
    calm[by_length[np.unique(examples.clip_index[by_length], return_index=True)[1]]] = True
    speakers = np.unique_inverse([clip.speaker_key for clip in examples.clips]).inverse_indices
    calm &= examples.named & (examples.labels == NEUTRAL)
    picks = pick_calm(
        calm, speakers[examples.clip_index], examples.clip_index, np.random.default_rng(0)
    )
    picks = picks[:, :N_BASELINE_CLIPS]
    return np.where(examples.clip_index[picks] == examples.clip_index[:, None], -1, picks)


def pool(examples: Examples, chances: Floats) -> Floats:
    """From a row for each utterance to a row for each clip."""
    pooled = np.zeros((len(examples.clips), chances.shape[1]))
    np.add.at(pooled, examples.clip_index, chances * examples.duration_s[:, None])
    pooled /= pooled.sum(axis=1, keepdims=True).clip(1e-12)
    return pooled
