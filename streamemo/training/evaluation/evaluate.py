"""Score a saved model or a method, and say what the scores do and do not show."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamemo.errors import CorpusError
from streamemo.model.model import Model
from streamemo.text import count
from streamemo.training.corpus.checks import check_enough, speakers_warning
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.fingerprints import recognised
from streamemo.training.evaluation.cross_validation import choose_folds, cross_validate
from streamemo.training.evaluation.predictions import Predictions, predict
from streamemo.training.evaluation.scores import Scores, choices, score
from streamemo.training.extraction.clip_features import NO_SPEECH, Examples
from streamemo.training.extraction.extract import extract_features
from streamemo.training.pipeline import extract_for_training
from streamemo.training.progress import Progress, silent
from streamemo.training.settings import Settings


@dataclass(frozen=True)
class Evaluation:
    subject: str
    predictions: Predictions
    scores: Scores
    skipped: dict[int, str]  # by clip; those with no speech count as wrong, and others not at all
    warnings: tuple[str, ...]

    def to_csv(self) -> bytes:
        """A row for each clip."""
        predictions = self.predictions
        emotions, chances, guesses = choices(predictions, predictions.probabilities)
        text = io.StringIO()
        writer = csv.writer(text)
        headings = ["path", "start", "end", "speaker", "fold", "emotion", "predicted"]
        writer.writerow(headings + [f"p_{emotion}" for emotion in emotions])
        for index, clip in enumerate(predictions.clips):
            guess = (
                guesses[index] if self.skipped.get(index, NO_SPEECH) == NO_SPEECH else "(skipped)"
            )
            names = map(
                _not_a_formula,
                (clip.speaker, str(predictions.folds[index] + 1), clip.emotion, guess),
            )
            writer.writerow([clip.path, clip.start_s, clip.end_s, *names, *chances[index].round(4)])
        return text.getvalue().encode(errors="replace")


def evaluate_model(
    model: Model,
    clips: Sequence[Clip],
    *,
    telephone: bool | None = None,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Evaluation:
    """Clips go down a phone line if the model's training clips did, unless `telephone` says."""
    warnings = []
    if unknown := Counter(c.emotion for c in clips if c.emotion not in ("", *model.emotions)):
        left_out = f"{count(unknown.total(), 'clip')} of {', '.join(sorted(unknown))}"
        warnings.append(f"{left_out} left out: the model does not have those emotions")
        clips = [clip for clip in clips if clip.emotion not in unknown]
    if not clips:
        raise CorpusError(f"no clip has one of the model's emotions: {', '.join(model.emotions)}")
    if seen := {clip.speaker_key for clip in recognised(model.provenance.fingerprints, clips)}:
        n_speakers = len({clip.speaker_key for clip in clips})
        warnings.append(
            f"the model was trained on {len(seen)} of these {n_speakers} "
            "speakers or recordings, so the scores are too high: cross-validate with --method"
        )
    if telephone is None:
        telephone = model.provenance.settings.get("telephone", "true") == "true"
    examples = extract_features(
        clips, model.features, telephone=telephone, n_jobs=n_jobs, progress=progress
    )
    subject = f"a saved {model.provenance.method} tree on {model.features.name} features"
    return _conclude(subject, predict(model, examples), examples, warnings)


def evaluate_method(
    settings: Settings,
    clips: Sequence[Clip],
    folds: str | int | None = None,
    *,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Evaluation:
    """`folds` is a number, `loso`, or None for the manifest's `fold` column, or else five."""
    check_enough(clips)
    settings = settings.suited_to(clips)  # every fold is trained as the whole corpus would be
    numbers = choose_folds(clips, None if folds is None else str(folds).lower(), settings.seed)
    warnings = list(filter(None, [speakers_warning(clips)]))
    folds_of = defaultdict(set)
    for clip, number in zip(clips, numbers, strict=True):
        folds_of[clip.speaker_key].add(number)
    if not warnings and (n_split := sum(len(found) > 1 for found in folds_of.values())):
        warnings.append(
            f"the fold column puts {count(n_split, 'speaker')} in both training and test, so the "
            "scores hold for those voices only: use --folds N"
        )
    for emotion in sorted({clip.emotion for clip in clips} - {""}):
        if len({n for clip, n in zip(clips, numbers, strict=True) if clip.emotion == emotion}) == 1:
            warnings.append(f"all the {emotion} clips are in one fold, so it can never be learnt")
    examples = extract_for_training(clips, settings, n_jobs, progress)
    predictions = cross_validate(examples, settings, numbers, n_jobs, progress)
    subject = f"the {settings.method} method on {settings.features.name} features"
    subject += f", in {numbers.max() + 1} folds"
    return _conclude(subject, predictions, examples, warnings)


def _conclude(
    subject: str, predictions: Predictions, examples: Examples, warnings: list[str]
) -> Evaluation:
    keep = np.array(
        [examples.skipped.get(n, NO_SPEECH) == NO_SPEECH for n in range(len(examples.clips))]
    )
    if not keep.any():
        raise CorpusError(f"no clip can be used; {examples.clips[0]}: {examples.skipped[0]}")
    return Evaluation(
        subject, predictions, score(predictions, keep), examples.skipped, tuple(warnings)
    )


def _not_a_formula(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
