"""Predict each clip's emotion, with a saved model or by cross-validating a method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import PredefinedSplit

from streamemo.arrays import Floats, Ints
from streamemo.errors import CorpusError
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.baseline import length_weight, same_voice
from streamemo.model.model import Model
from streamemo.training.corpus.clips import Clip
from streamemo.training.extraction.extract import Examples, clip_groups
from streamemo.training.folds import assign_folds, inner_folds, subsample
from streamemo.training.pipeline import check_enough, fit_model
from streamemo.training.progress import Progress, silent
from streamemo.training.sampling.baselines import pick_calm
from streamemo.training.settings import Settings
from streamemo.training.tree_inputs import prepare
from streamemo.training.trees.flat_classifiers import flat_classifier

N_BASELINE_CLIPS = 3
MOST_FLAT_ROWS = 12_000  # libsvm's time grows with the square
DEFAULT_FOLDS = 5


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
    inputs = model.classifier.projection(examples.features)
    alone, refined = model.classifier.tree.probabilities(inputs), None
    if model.voices and len(inputs) and any(clip.speaker for clip in examples.clips):
        picks = _baseline_rows(examples)
        identity = model.voices.identify(examples.features)
        weights = length_weight(examples.duration_s)[picks] * (picks >= 0)
        remembered = identity[picks] * (picks >= 0)[..., None]
        weights *= same_voice(identity, remembered, model.chance_of(ANGER, alone))
        if weights.any():
            refined = _pool(examples, model.voices.refine(alone, inputs, inputs[picks], weights))
    folds = np.zeros(len(examples.clips), int)
    return Predictions(
        examples.clips, model.emotions, _pool(examples, alone), refined, folds, (model,)
    )


def choose_folds(clips: Sequence[Clip], folds: str | None, seed: int = 0) -> Ints:
    """`folds` is a number, `loso`, or None for a `fold` column where there is one."""
    groups = numbers = clip_groups(clips)
    if folds is None and any(clip.fold for clip in clips):
        if unassigned := [clip for clip in clips if not clip.fold]:
            raise CorpusError(f"{unassigned[0]} has no fold: fill in the column, or use --folds")
        numbers = np.unique_inverse([clip.fold for clip in clips]).inverse_indices
    elif folds == "loso":
        if len({clip.voice for clip in clips if clip.speaker}) < 2:
            raise CorpusError("leaving one speaker out needs two speakers or more: use --folds N")
        numbers = groups
    elif folds is None or (folds.isascii() and folds.isdigit() and int(folds) > 1):
        labels = np.array([clip.emotion for clip in clips])
        numbers = assign_folds(labels, groups, int(folds or DEFAULT_FOLDS), seed)
    else:
        raise CorpusError(f"--folds takes a number from 2, or loso, not {folds!r}")
    if numbers.max() < 1:
        raise CorpusError("cross-validation needs two folds or more")
    for fold in np.unique(numbers):
        try:
            check_enough([clip for clip, n in zip(clips, numbers, strict=True) if n != fold])
        except CorpusError as error:
            raise CorpusError(f"with fold {fold + 1} held out, {error}") from None
    return numbers


def cross_validate(
    examples: Examples,
    settings: Settings,
    folds: Ints,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Predictions:
    """Everything that is learnt, the search included, is learnt again inside each fold."""
    emotions = tuple(np.unique(examples.labels).tolist())
    totals = np.zeros((2, len(examples.clips), len(emotions)))
    row_folds, any_baseline = folds[examples.clip_index], False
    models: list[Model] = []
    for fold in range(folds.max() + 1):
        progress("Folds", fold / (folds.max() + 1), f"fold {fold + 1} of {folds.max() + 1}")
        known = examples.where(row_folds != fold)
        unknown = examples.where((row_folds == fold) & (examples.copy == 0))
        if settings.method == "flat":
            result = _predict_flat(known, unknown, settings)
        else:
            result = predict(
                fit_model(known, replace(settings, speech_check=False), n_jobs, progress), unknown
            )
        del known
        columns = [emotions.index(emotion) for emotion in result.emotions]
        totals[0][:, columns] += result.probabilities
        totals[1][:, columns] += (
            result.probabilities if result.with_baseline is None else result.with_baseline
        )
        any_baseline |= result.with_baseline is not None
        models += result.models
    progress("Folds", 1.0, "")
    return Predictions(
        examples.clips,
        emotions,
        totals[0],
        totals[1] if any_baseline else None,
        folds,
        tuple(models),
    )


def _predict_flat(known: Examples, unknown: Examples, settings: Settings) -> Predictions:
    seed = settings.seed
    prepared = prepare(known, replace(settings, baseline=False))
    rows, network = prepared.views[0].rows, prepared.views[0].network
    kept = subsample(rows.weights, MOST_FLAT_ROWS, np.random.default_rng(seed))
    labels = rows.labels[kept]
    inner = PredefinedSplit(inner_folds(labels, rows.groups[kept], 3, seed))
    svm = CalibratedClassifierCV(
        flat_classifier("svm"), method="temperature", cv=inner, ensemble=False
    )
    svm.fit(rows.inputs[kept], labels)
    chances = np.zeros((0, len(prepared.classes)))
    if len(unknown.features):
        inputs = prepared.projection(unknown.features)
        chances = svm.predict_proba(network(inputs) if network else inputs)
    emotions = tuple(prepared.classes.tolist())
    return Predictions(unknown.clips, emotions, _pool(unknown, chances), None, np.zeros(0, int), ())


def _baseline_rows(examples: Examples) -> Ints:
    """For each row, the longest utterance of each of three other neutral clips of its speaker."""
    by_length = np.argsort(-examples.duration_s, kind="stable")
    calm = np.zeros(len(by_length), bool)
    calm[by_length[np.unique(examples.clip_index[by_length], return_index=True)[1]]] = True
    speakers = np.unique_inverse([clip.voice for clip in examples.clips]).inverse_indices
    calm &= examples.named & (examples.labels == NEUTRAL)
    picks = pick_calm(
        calm, speakers[examples.clip_index], examples.clip_index, np.random.default_rng(0)
    )
    picks = picks[:, :N_BASELINE_CLIPS]
    return np.where(examples.clip_index[picks] == examples.clip_index[:, None], -1, picks)


def _pool(examples: Examples, chances: Floats) -> Floats:
    pooled = np.zeros((len(examples.clips), chances.shape[1]))
    np.add.at(pooled, examples.clip_index, chances * examples.duration_s[:, None])
    pooled /= pooled.sum(axis=1, keepdims=True).clip(1e-12)
    return pooled
