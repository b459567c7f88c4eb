"""Adapt a model, set its threshold, and compare it with the starting one on callers kept aside."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from streamemo.errors import CorpusError, ModelError
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.model import Model
from streamemo.model.provenance import Provenance
from streamemo.model.tree import Tree
from streamemo.training.adaptation.fitting import fit_adaptation
from streamemo.training.adaptation.site import N_FOLDS, Site, SiteCall
from streamemo.training.alert_threshold import PASSING_SHARE
from streamemo.training.calls.recordings import Recording
from streamemo.training.calls.replay import peak_evidence
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.fingerprints import pack_fingerprints
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.progress import Progress, silent
from streamemo.training.settings import Settings
from streamemo.training.training_set import TrainingSet
from streamemo.training.trees.svm import SvmSettings, fit_tree

SVM = SvmSettings(c=8.0, n_support=100)  # its tree has only a score for each emotion to go by
FEWEST_UTTERANCES = 3  # of anger, and of calm
MOST_RAISED = 1.4  # the threshold, by the calm calls; `tune` can raise it further
LEAST_GAIN = 0.03  # of the calls; a smaller difference is called none


@dataclass(frozen=True)
class Trial:
    """One call, heard by the starting model and by one that was adapted without its caller."""

    call: SiteCall
    alerted_before: bool
    alerted_after: bool


@dataclass(frozen=True)
class Adapted:
    model: Model
    trials: list[Trial]
    doubtful: list[Recording]  # said to be calm, but angrier than half of the angry calls

    @property
    def is_better(self) -> bool:
        """It catches more, or alerts on fewer calm calls, by more than it loses of the other."""
        gains = []
        for is_angry in (True, False):
            trials = [trial for trial in self.trials if trial.call.is_angry == is_angry]
            n_more = sum(trial.alerted_after - trial.alerted_before for trial in trials)
            gains.append((n_more if is_angry else -n_more) / max(len(trials), 1))
        return gains[0] + 2 * gains[1] >= LEAST_GAIN  # calm calls are the commoner kind


def check_adaptable(model: Model) -> None:
    if model.memory is None or model.alert_threshold is None:
        raise ModelError(
            "that model cannot be adapted: it needs anger and neutral among its emotions, and to "
            "have been trained by this release. Start from default, or train it again"
        )


def adapt(model: Model, site: Site, settings: Settings, progress: Progress = silent) -> Adapted:
    """Of the `settings`, only those that choose the tree's splits count."""
    check_adaptable(model)
    if not _is_enough(site.rows):
        raise CorpusError(
            f"adapting needs {FEWEST_UTTERANCES} angry utterances and as many calm ones at least: "
            "give angry and neutral clips, or both --angry and --calm"
        )
    trees = _TreeFitter(model.emotions, settings, progress)

    def adapted_to(rows: Examples) -> Model:
        adaptation = fit_adaptation(model, rows, trees.fit, settings.seed)
        return replace(model, adaptations=(*model.adaptations, adaptation))

    whole, calls, peaks = adapted_to(site.rows), [], []
    for fold in range(N_FOLDS):
        if _is_enough(others := site.rows.where(site.folds != fold)):
            without = adapted_to(others)
            calls += (kept_aside := [call for call in site.calls if call.fold == fold])
            peaks += [(_peak(model, call), _peak(without, call)) for call in kept_aside]
        progress("Callers kept aside", (fold + 1) / N_FOLDS, "")
    threshold, is_doubtful = _threshold(model, calls, np.reshape(peaks, (-1, 2)))
    trials = [
        Trial(call, before >= (model.alert_threshold or 0), after >= threshold)
        for call, (before, after) in zip(calls, peaks, strict=True)
    ]
    doubtful = [c.recording for c, is_so in zip(calls, is_doubtful, strict=True) if is_so]
    provenance = _provenance(model, site, settings, trees.provenance)
    whole = replace(whole, alert_threshold=threshold, provenance=provenance)
    return Adapted(whole, trials, list(filter(None, doubtful)))


class _TreeFitter:
    """The GA or Ward trainer chooses the splits of the first tree, and the others have the same."""

    def __init__(self, emotions: tuple[str, ...], settings: Settings, progress: Progress) -> None:
        self.provenance = Provenance(settings.method)
        self._emotions, self._seed, self._progress = emotions, settings.seed, progress
        self._trainer = replace(settings, svm=SVM).trainer(1)
        self._first: Tree | None = None

    def fit(self, rows: TrainingSet) -> Tree:
        if self._first is None:
            self._trainer.fit(rows.inputs, rows.labels, rows.groups, progress=self._progress)
            self._first, self.provenance = self._trainer.tree_, self._trainer.provenance_
        assert self._first
        return fit_tree(self._emotions, rows, self._first.nodes, SVM, self._seed)


def _is_enough(rows: Examples) -> bool:
    counts = Counter(rows.labels.tolist())
    return min(counts[ANGER], counts[NEUTRAL]) >= FEWEST_UTTERANCES


def _peak(model: Model, call: SiteCall) -> float:
    return max((peak_evidence(model, track) for track in call.tracks), default=0.0)


def _threshold(model: Model, calls: list[SiteCall], peaks: np.ndarray) -> tuple[float, np.ndarray]:
    """As low as the starting model's, if that lets no more of the calm calls alert than it did, or
    few. Also, which calm calls are so like the angry ones that their labels may be wrong."""
    lowest, (before, after) = model.alert_threshold or 0.0, peaks.T
    is_angry = np.array([call.is_angry for call in calls], bool)
    usual_anger = np.median(after[is_angry]) if is_angry.any() else np.inf
    is_doubtful = ~is_angry & (after > max(usual_anger, lowest))
    if not (is_calm := ~is_angry & ~is_doubtful).any():
        return lowest, is_doubtful
    passing = max(PASSING_SHARE, np.mean(before[is_calm] >= lowest))
    highest = np.quantile(after[is_calm], 1 - passing, method="higher") + 0.01
    return round(float(np.clip(highest, lowest, MOST_RAISED * lowest)), 2), is_doubtful


def _provenance(model: Model, site: Site, settings: Settings, search: Provenance) -> Provenance:
    """The starting model's clips stay counted, and can still be recognised."""
    old, clips = model.provenance, site.rows.clips
    heard = {Clip(clip.path, "") if clip.corpus == "calls" else clip for clip in clips}
    described = settings.describe()
    own = {name: described[name] for name in described if name.startswith(("ga.", "confusion"))}
    return replace(
        search,
        settings=old.settings | own | {"method": settings.method},
        clips=dict(sorted((Counter(old.clips) + Counter(c.emotion for c in clips)).items())),
        n_speakers=old.n_speakers,
        fingerprints=old.fingerprints + pack_fingerprints(list(heard)),
    )
