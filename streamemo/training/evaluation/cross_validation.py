"""Predict each clip with a model that was trained without its fold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import PredefinedSplit

from streamemo.arrays import Ints
from streamemo.errors import CorpusError
from streamemo.model.model import Model
from streamemo.training.corpus.checks import check_enough
from streamemo.training.corpus.clips import Clip, clip_groups
from streamemo.training.evaluation.predictions import Predictions, pool, predict
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.folds import assign_folds, inner_folds
from streamemo.training.pipeline import fit_model, make_tree_inputs
from streamemo.training.progress import Progress, silent
from streamemo.training.settings import Settings
from streamemo.training.training_set import subsample
from streamemo.training.trees.flat_classifiers import flat_classifier

DEFAULT_FOLDS = 5
MOST_FLAT_ROWS = 12_000  # libsvm's time grows with the square


def choose_folds(clips: Sequence[Clip], folds: str | None, seed: int = 0) -> Ints:
    """`folds` is a number, `loso`, or None for a `fold` column where there is one."""
    groups = numbers = clip_groups(clips)
    if folds is None and any(clip.fold for clip in clips):
        if unassigned := [clip for clip in clips if not clip.fold]:
            raise CorpusError(f"{unassigned[0]} has no fold: fill in the column, or use --folds")
        numbers = np.unique_inverse([clip.fold for clip in clips]).inverse_indices
    elif folds == "loso":
        if len({clip.speaker_key for clip in clips if clip.speaker}) < 2:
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
            for_clips = replace(settings, speech_check=False, alert=False)
            model = fit_model(known, for_clips, n_jobs, progress)
            result = predict(model, unknown)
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
    prepared = make_tree_inputs(known, replace(settings, baseline=False))
    rows, network = prepared.sets[0], prepared.networks[0]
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
    return Predictions(unknown.clips, emotions, pool(unknown, chances), None, np.zeros(0, int), ())
