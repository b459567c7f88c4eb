"""The features of a set of clips."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamemo.arrays import Bools, Floats, Ints, Labels
from streamemo.training.corpus.clips import Clip, clip_groups

NO_SPEECH = "no speech was found"  # a reason for which a clip is skipped


@dataclass(frozen=True)
class Examples:
    """One row for each utterance. Copy 0 is the clip itself; the others are augmented."""

    clips: Sequence[Clip]
    features: Floats
    duration_s: Floats
    clip_index: Ints
    copy: Ints
    skipped: dict[int, str] = field(default_factory=dict)  # why a clip has no rows, by its index

    @property
    def labels(self) -> Labels:
        return np.array([clip.emotion for clip in self.clips])[self.clip_index]

    @property
    def groups(self) -> Ints:
        return clip_groups(self.clips)[self.clip_index]

    @property
    def named(self) -> Bools:
        """Whether each row's clip names its speaker."""
        return np.array([bool(clip.speaker) for clip in self.clips])[self.clip_index]

    def used_clips(self) -> list[Clip]:
        return [self.clips[index] for index in np.unique(self.clip_index)]

    def where(self, keep: Bools) -> Examples:
        columns = ("features", "duration_s", "clip_index", "copy")
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})


def is_harsh(copy: int | Ints) -> Bools:
    """Whether a copy goes down a poor line, as every second augmented one does."""
    return np.asarray((copy > 0) & (copy % 2 == 0))
