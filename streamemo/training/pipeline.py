"""From labelled clips to a model. The data passes through each stage once, in the order here."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamemo.arrays import Ints, Labels
from streamemo.errors import CorpusError, StreamemoError
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.baseline import BaselineModel
from streamemo.model.classifiers import Classifier
from streamemo.model.model import Model
from streamemo.model.network import Network
from streamemo.model.projection import Projection
from streamemo.training.alert_threshold import find_alert_threshold
from streamemo.training.corpus.checks import check_enough
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.fingerprints import pack_fingerprints
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.extraction.extract import extract_features
from streamemo.training.extraction.projection import (
    choose_n_components,
    fit_projection,
    followed_by,
    project,
)
from streamemo.training.folds import inner_folds
from streamemo.training.network.stacking import N_MEMBERS, fit_networks
from streamemo.training.progress import Progress, silent
from streamemo.training.sampling.memory import make_memory
from streamemo.training.sampling.sampler import make_samplers
from streamemo.training.sampling.table import make_table
from streamemo.training.sampling.voice_axes import find_voice_axes
from streamemo.training.settings import Settings
from streamemo.training.speech_check import bundled_speech_check
from streamemo.training.training_set import TrainingSet
from streamemo.training.trees.input_scaling import scale_by_relevance
from streamemo.training.trees.svm import fit_tree

RARE_ON_CALLS = ("disgust", "fear", "surprise")  # taken to be half as common as the other emotions


@dataclass(frozen=True)
class TreeInputs:
    """All that comes before the trees. The lists have the plain tree's, then any baseline's."""

    classes: Labels
    projection: Projection
    voice_projection: Projection | None
    networks: Sequence[Network | None]
    sets: Sequence[TrainingSet]
    folds: Ints  # of each example; one member of each network was trained without each fold


def train_model(
    clips: Sequence[Clip],
    settings: Settings | None = None,
    *,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Model:
    """What `streamemo train` does. Clips that are unreadable or silent raise a warning each."""
    settings = settings or Settings()
    if settings.method == "flat":
        raise StreamemoError("`flat` is only for comparison in evaluation: train with ga or ward")
    examples = extract_for_training(clips, settings, n_jobs, progress)
    for index, reason in examples.skipped.items():
        warnings.warn(f"skipped {clips[index]}: {reason}", stacklevel=2)
    return fit_model(examples, settings, n_jobs, progress)


def extract_for_training(
    clips: Sequence[Clip], settings: Settings, n_jobs: int, progress: Progress
) -> Examples:
    check_enough(clips)
    if len(missing := [clip for clip in clips if not clip.path.is_file()]) == len(clips):
        raise CorpusError(f"none of the clips exists; the first should be at {missing[0].path}")
    return extract_features(
        clips,
        settings.features,
        telephone=settings.telephone,
        augment=settings.augment,
        n_jobs=n_jobs,
        progress=progress,
    )


def make_tree_inputs(
    examples: Examples, settings: Settings, progress: Progress = silent
) -> TreeInputs:
    features, seed = examples.features, settings.seed
    progress("Projecting", 0.0, "")
    projection = fit_projection(features, choose_n_components(features), seed)
    table = make_table(
        examples, project(projection, features), settings.parameters, settings.borrowing
    )
    samplers = make_samplers(table, settings.fading, settings.baseline, seed)
    voice_axes = find_voice_axes(table) if len(samplers) > 1 else None
    voice_projection = None if voice_axes is None else followed_by(projection, voice_axes)
    progress("Projecting", 1.0, "")
    networks: Sequence[Network | None] = [None] * len(samplers)
    folds = np.zeros_like(table.labels)
    if settings.network:
        folds = inner_folds(table.labels, table.groups, N_MEMBERS, seed)
        axes, networks, sets = fit_networks(samplers, folds, settings.n_learnt, seed, progress)
        projection = followed_by(projection, axes)
    else:
        projection, sets = scale_by_relevance(projection, [s.draw_all() for s in samplers], seed)
    return TreeInputs(table.classes, projection, voice_projection, networks, sets, folds)


def fit_model(
    examples: Examples, settings: Settings, n_jobs: int = -1, progress: Progress = silent
) -> Model:
    clips = examples.used_clips()
    check_enough(clips)
    settings = settings.suited_to(clips)
    inputs = make_tree_inputs(examples, settings, progress)
    plain, trainer = inputs.sets[0], settings.trainer(n_jobs)
    labels = inputs.classes[plain.labels]
    trainer.fit(plain.inputs, labels, plain.groups, weights=plain.weights, progress=progress)
    tree, baseline = trainer.tree_, None
    if len(inputs.sets) > 1:  # the baseline's tree has the same splits and masks
        relative = fit_tree(
            tree.classes, inputs.sets[1], tree.nodes, settings.svm, settings.seed, progress
        )
        baseline = BaselineModel(Classifier(relative, inputs.networks[1]), inputs.voice_projection)
    provenance = replace(
        trainer.provenance_,
        settings=settings.describe(),
        clips=dict(sorted(Counter(clip.emotion for clip in clips).items())),
        n_speakers=len({clip.speaker_key for clip in clips if clip.speaker}),
        fingerprints=pack_fingerprints(clips),
    )
    model = Model(
        settings.features,
        inputs.projection,
        Classifier(tree, inputs.networks[0]),
        _priors(tree.classes, settings.neutral_prior),
        provenance,
        uncertain_below=max(Model.uncertain_below, 1.2 / len(tree.classes)),
        speech_check=bundled_speech_check(settings.features) if settings.speech_check else None,
        baseline=baseline,
        parameters=settings.parameters,
    )
    if not (settings.alert and {ANGER, NEUTRAL} <= set(model.emotions)):
        return model
    threshold = find_alert_threshold(model, examples, inputs.folds, settings.seed, progress)
    memory = make_memory(model, examples, settings.fading, settings.seed)
    return replace(model, alert_threshold=threshold, memory=memory)


def _priors(emotions: tuple[str, ...], neutral: float) -> tuple[float, ...]:
    """Most speech on a call is neutral, whatever its share of the corpus."""
    if NEUTRAL not in emotions:
        return (1 / len(emotions),) * len(emotions)
    shares = {e: 0.5 if e in RARE_ON_CALLS else 1.0 for e in emotions if e != NEUTRAL}
    each = (1 - neutral) / sum(shares.values())
    return tuple(round(shares[e] * each, 10) if e in shares else neutral for e in emotions)
