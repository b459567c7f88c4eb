"""Turn predictions into scores. Each clip is one forced choice; one with no utterance is wrong."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamemo.arrays import Bools, Floats, Ints
from streamemo.training.corpus.clips import clip_groups
from streamemo.training.evaluation.predictions import Predictions
from streamemo.training.training_set import balanced

N_RESAMPLES = 1000
FEWEST_GROUPS_TO_RESAMPLE = 5
N_BINS = 10
NO_SPEECH = "(no speech)"


@dataclass(frozen=True)
class NodeScore:
    left: tuple[str, ...]
    right: tuple[str, ...]
    recalls: tuple[float | None, float | None]  # on the test clips that belong below the node
    n_folds: int  # in which the tree had this node


@dataclass(frozen=True)
class Bin:
    confidence: float
    accuracy: float
    share: float


@dataclass(frozen=True)
class Scores:
    uar: float
    uar_interval: tuple[float, float]  # 95%, from resampling speakers
    accuracy: float
    calibration_error: float
    uar_with_baseline: float | None  # it uses test labels: three neutral clips of each speaker
    n_clips: int
    emotions: tuple[str, ...]  # that the choice was among
    recall: dict[str, float]
    speaker_recall: dict[str, float]  # each speaker's UAR
    confusion: dict[str, dict[str, int]]  # by true emotion, then by predicted
    nodes: tuple[NodeScore, ...]
    reliability: tuple[Bin, ...]


def choices(predictions: Predictions, chances: Floats) -> tuple[tuple[str, ...], Floats, list[str]]:
    """The emotions that both the clips and the model have, the probabilities among those, and
    each clip's likeliest."""
    present = {clip.emotion for clip in predictions.clips}
    columns = [n for n, emotion in enumerate(predictions.emotions) if emotion in present]
    if len(columns) < 2:  # a choice of one would always be right
        columns = list(range(len(predictions.emotions)))
    emotions, chances = tuple(predictions.emotions[n] for n in columns), chances[:, columns]
    chances = chances / chances.sum(axis=1, keepdims=True).clip(1e-300)
    return (
        emotions,
        chances,
        [emotions[row.argmax()] if row.any() else NO_SPEECH for row in chances],
    )


def score(predictions: Predictions, keep: Bools | None = None) -> Scores:
    """Of all the clips, or of those that `keep` marks."""
    rows = np.flatnonzero(np.ones(len(predictions.clips), bool) if keep is None else keep)
    clips = [predictions.clips[row] for row in rows.tolist()]
    truth = np.array([clip.emotion for clip in clips])
    names, labels = np.unique(truth, return_inverse=True)
    emotions, chances, guesses = choices(predictions, predictions.probabilities)
    predicted = np.array(guesses)[rows]
    correct = predicted == truth
    with_baseline = None
    if predictions.with_baseline is not None:
        with_baseline = _uar(
            np.array(choices(predictions, predictions.with_baseline)[2])[rows] == truth, labels
        )
    speakers = defaultdict(list)
    several = len({clip.corpus for clip in clips}) > 1
    for index, clip in enumerate(clips):
        if clip.speaker:
            speakers[
                f"{Path(clip.corpus).name}/{clip.speaker}" if several else clip.speaker
            ].append(index)
    reliability = _reliability(chances[rows].max(axis=1), correct, balanced(labels))
    columns = emotions + (NO_SPEECH,) * (NO_SPEECH in predicted)
    return Scores(
        uar=_uar(correct, labels),
        uar_interval=_interval(correct, labels, clip_groups(clips)),
        accuracy=float(correct.mean()),
        calibration_error=sum(b.share * abs(b.accuracy - b.confidence) for b in reliability),
        uar_with_baseline=with_baseline,
        n_clips=len(clips),
        emotions=emotions,
        recall={name: float(correct[truth == name].mean()) for name in names.tolist()},
        speaker_recall={
            name: _uar(correct[at], labels[at]) for name, at in sorted(speakers.items())
        },
        confusion={
            name: {other: int(np.sum(predicted[truth == name] == other)) for other in columns}
            for name in names.tolist()
        },
        nodes=_node_scores(predictions, rows),
        reliability=reliability,
    )


def _uar(correct: Bools, labels: Ints) -> float:
    counts = np.bincount(labels)
    return float(np.mean(np.bincount(labels, correct)[counts > 0] / counts[counts > 0]))


def _interval(correct: Bools, labels: Ints, groups: Ints) -> tuple[float, float]:
    n_groups = int(groups.max()) + 1
    if n_groups < FEWEST_GROUPS_TO_RESAMPLE:
        groups, n_groups = np.arange(len(labels)), len(labels)
    hits, totals = np.zeros((2, n_groups, labels.max() + 1))
    np.add.at(hits, (groups, labels), correct)
    np.add.at(totals, (groups, labels), 1)
    rng, uars = np.random.default_rng(0), []
    for _ in range(N_RESAMPLES):
        draws = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)
        drawn = draws @ totals
        uars.append(np.mean((draws @ hits)[drawn > 0] / drawn[drawn > 0]))
    low, high = np.percentile(uars, [2.5, 97.5])
    return float(low), float(high)


def _reliability(confidence: Floats, correct: Bools, weights: Floats) -> tuple[Bin, ...]:
    """Weighted so that the emotions are equally common, as the probabilities assume."""
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    return tuple(
        Bin(
            float(np.average(confidence[here], weights=weights[here])),
            float(np.average(correct[here], weights=weights[here])),
            float(weights[here].sum() / weights.sum()),
        )
        for here in (bins == number for number in np.unique(bins))
    )


def _node_scores(predictions: Predictions, rows: Ints) -> tuple[NodeScore, ...]:
    """A node's own probability is the ratio of the sums of its branches' leaves."""
    truth = np.array([clip.emotion for clip in predictions.clips])[rows]
    outcomes: dict[tuple[tuple[str, ...], ...], list[list[Bools]]] = defaultdict(list)
    for fold, model in enumerate(predictions.models):
        tested = predictions.folds[rows] == fold
        chances = predictions.probabilities[rows][tested]
        for node in model.classifier.tree.nodes:
            sides = sorted(
                tuple(model.emotions[n] for n in side) for side in (node.left, node.right)
            )
            left, right = (
                chances[:, np.isin(predictions.emotions, side)].mean(axis=1) for side in sides
            )
            below = [np.isin(truth[tested], side) for side in sides]
            outcomes[tuple(sides)].append([(left > right)[below[0]], (right > left)[below[1]]])
    scores = []
    for (left_side, right_side), folds in outcomes.items():
        hits = [np.concatenate(side) for side in zip(*folds, strict=True)]
        first, second = (float(side.mean()) if len(side) else None for side in hits)
        scores.append(NodeScore(left_side, right_side, (first, second), len(folds)))
    return tuple(scores)
