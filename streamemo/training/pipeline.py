"""From labelled clips to a model."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from streamemo.errors import CorpusError, StreamemoError
from streamemo.events import NEUTRAL, UNCERTAIN
from streamemo.model.baseline import Voices
from streamemo.model.model import Classifier, Model
from streamemo.text import count
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.loading import fingerprints
from streamemo.training.extraction.extract import Examples, extract_features
from streamemo.training.progress import Progress, silent
from streamemo.training.settings import Settings
from streamemo.training.speech_check import bundled_speech_check
from streamemo.training.tree_inputs import prepare
from streamemo.training.trees.svm import fit_tree

FEWEST_CLIPS = 3  # of each emotion: fewer cannot be both learnt from and cross-validated
MOST_EMOTIONS = 32
RARE_ON_CALLS = ("disgust", "fear")  # taken to be half as common as the other emotions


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


def fit_model(
    examples: Examples, settings: Settings, n_jobs: int = -1, progress: Progress = silent
) -> Model:
    clips = examples.used_clips()
    check_enough(clips)
    settings = settings.suited_to(clips)
    prepared = prepare(examples, settings, progress)
    alone, *relative = prepared.views
    trainer = settings.trainer(n_jobs).fit(
        alone.rows.inputs,
        prepared.classes[alone.rows.labels],
        alone.rows.groups,
        weights=alone.rows.weights,
        progress=progress,
    )
    tree, voices = replace(trainer.tree_, network=alone.network), None
    for view in relative:  # the same splits and masks, fitted again
        again = fit_tree(tree.classes, view.rows, tree.nodes, settings.svm, settings.seed, progress)
        again = replace(again, network=view.network)
        voices = Voices(again, prepared.identity, settings.calm_below)
    provenance = replace(
        trainer.provenance_,
        settings=settings.describe(),
        clips=dict(sorted(Counter(clip.emotion for clip in clips).items())),
        n_speakers=len({clip.voice for clip in clips if clip.speaker}),
        fingerprints=b"".join(sorted(set().union(*map(fingerprints, clips)))),
    )
    return Model(
        settings.features,
        Classifier(prepared.projection, tree),
        _priors(tree.classes, settings.neutral_prior),
        provenance,
        uncertain_below=max(Model.uncertain_below, 1.2 / len(tree.classes)),
        speech_check=bundled_speech_check(settings.features) if settings.speech_check else None,
        voices=voices,
    )


def check_enough(clips: Sequence[Clip]) -> None:
    counts = Counter(clip.emotion for clip in clips if clip.emotion)
    if len(counts) < 2:
        found = f"only {next(iter(counts))}" if counts else "none"
        raise CorpusError(f"training needs usable clips of two emotions or more, and has {found}")
    if len(counts) > MOST_EMOTIONS:
        raise CorpusError(
            f"{len(counts)} labels are over the limit of {MOST_EMOTIONS}: use --emotions"
        )
    if UNCERTAIN in counts:
        raise CorpusError(f"`{UNCERTAIN}` cannot be a label: leave it out with --emotions")
    emotion, n_clips = counts.most_common()[-1]
    if n_clips < FEWEST_CLIPS:
        raise CorpusError(
            f"{emotion} has only {count(n_clips, 'usable clip')}, and needs {FEWEST_CLIPS}: "
            "add some, or leave it out with --emotions"
        )


def voices_warning(clips: Sequence[Clip]) -> str | None:
    clips = [clip for clip in clips if clip.emotion]
    if all(clip.speaker for clip in clips) and len({clip.voice for clip in clips}) > 1:
        return None
    cause = "there is one speaker" if all(c.speaker for c in clips) else "clips name no speaker"
    return f"{cause}, so folds are by recording, and the scores hold for these voices only"


def _priors(emotions: tuple[str, ...], neutral: float) -> tuple[float, ...]:
    """Most speech on a call is neutral, whatever its share of the corpus."""
    if NEUTRAL not in emotions:
        return (1 / len(emotions),) * len(emotions)
    shares = {e: 0.5 if e in RARE_ON_CALLS else 1.0 for e in emotions if e != NEUTRAL}
    each = (1 - neutral) / sum(shares.values())
    return tuple(round(shares[e] * each, 10) if e in shares else neutral for e in emotions)
