"""A site's labelled utterances, and its calls, by whose they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster import hierarchy

from streamemo.arrays import Floats, Ints
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.model import Model
from streamemo.training.adaptation.weak_labels import label_calls
from streamemo.training.alert_threshold import made_up_calls
from streamemo.training.calls.analysis import AnalysedCall
from streamemo.training.calls.recordings import Recording
from streamemo.training.calls.replay import Track
from streamemo.training.corpus.clips import Clip
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.training_set import means_by

N_FOLDS = 3
VOICES_IN_A_FOLD = 3  # callers are first clustered into this many kinds of voice for each fold
SPLICED_CALLS = 60  # of each kind, at least
UNNAMED = "unnamed"


@dataclass(frozen=True)
class SiteCall:
    recording: Recording | None  # None if it is spliced from clips
    is_angry: bool
    tracks: list[Track]
    fold: int


@dataclass(frozen=True)
class Site:
    rows: Examples  # their features are a model's inputs
    folds: Ints  # of each row; a caller is in one fold alone
    calls: list[SiteCall]


def gather(
    model: Model, examples: Examples | None, calls: Sequence[AnalysedCall[Track]], seed: int
) -> Site:
    """`examples` are of labelled clips. The calls' utterances are given labels here."""
    rng, clips, callers = np.random.default_rng(seed), list[Clip](), list[str]()
    inputs, voices, durations_s = list[Floats](), list[Floats](), list[Floats]()
    if examples is not None:
        for at in range(0, len(examples.features), 1024):
            plain = model.classify(examples.features[at : at + 1024])
            inputs.append(plain.inputs)
            voices.append(plain.voices)
        durations_s.append(examples.duration_s)
        clips += [examples.clips[index] for index in examples.clip_index]
        callers += [clip.speaker_key for clip in clips]
    n_clip_rows = len(clips)
    for number, (call, track, labels) in enumerate(label_calls(model, calls, rng)):
        rows = np.flatnonzero(labels != "")
        inputs.append(track.inputs[rows])
        voices.append(track.voices[rows])
        durations_s.append(np.diff(track.spans_s[rows])[:, 0])
        path, stream = call.recording.path, str(number)
        clips += [Clip(path, labels[r], stream, "calls", *track.spans_s[r].tolist()) for r in rows]
        callers += [_caller(call.recording)] * len(rows)
    all_voices, numbers = np.concatenate(voices), np.arange(len(clips))
    kinds, folds = _by_voice(callers, all_voices, np.array([c.emotion == ANGER for c in clips]))
    # Clips that name no speaker get their baselines from those in a like voice.
    clips = [
        c if c.speaker else replace(c, speaker=f"{UNNAMED} {k}")
        for c, k in zip(clips, kinds, strict=True)
    ]
    table = Examples(
        clips, np.concatenate(inputs), np.concatenate(durations_s), numbers, 0 * numbers
    )
    fold_of = dict(zip(callers, folds.tolist(), strict=True))
    whole = [
        SiteCall(c.recording, c.recording.is_angry, c.streams, fold_of.get(_caller(c.recording), 0))
        for c in calls
    ]
    spliced = _splice(table.where(numbers < n_clip_rows), all_voices, folds, rng)
    return Site(table, folds, whole + spliced)


def _caller(recording: Recording) -> str:
    return recording.caller or str(recording.path)


def _by_voice(callers: Sequence[str], voices: Floats, is_angry: np.ndarray) -> tuple[Ints, Ints]:
    """Each row's kind of voice, and its fold. Nothing says which recordings have one caller, so
    those that sound alike are kept together. The folds get about as much anger as each other."""
    places = np.unique_inverse(callers).inverse_indices
    means, n_kinds = means_by(voices, places), N_FOLDS * VOICES_IN_A_FOLD
    kinds = places
    if len(means) > n_kinds:
        kinds = places % n_kinds  # for a model that cannot tell voices apart
        if voices.shape[1] > 1:
            kinds = hierarchy.fcluster(hierarchy.ward(means), n_kinds, "maxclust")[places] - 1
    sizes = np.bincount(kinds, is_angry) + np.bincount(kinds) / len(kinds)
    totals, folds = np.zeros(N_FOLDS), np.zeros(len(sizes), int)
    for kind in np.argsort(-sizes, kind="stable"):
        folds[kind] = totals.argmin()
        totals[folds[kind]] += sizes[kind]
    return kinds, folds[kinds]


def _splice(
    clips: Examples, voices: Floats, folds: Ints, rng: np.random.Generator
) -> list[SiteCall]:
    """Calls that open calmly, and go on in anger or in any other emotion."""
    calls = []
    for is_angry in (True, False) if NEUTRAL in clips.labels else ():
        scripts = made_up_calls(clips, rng, with_anger=is_angry)
        while 0 < len(scripts) < SPLICED_CALLS:
            scripts += made_up_calls(clips, rng, with_anger=is_angry)
        for rows in scripts:
            track = Track.spliced(clips.features[rows], voices[rows], clips.duration_s[rows])
            calls.append(SiteCall(None, is_angry, [track], int(folds[rows[-1]])))
    return calls
