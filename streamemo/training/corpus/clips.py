"""A labelled piece of audio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamemo.arrays import Floats, Ints
from streamemo.errors import CorpusError, SourceError
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.bytestream import open_bytes
from streamemo.sources.recordings.reader import read_recording
from streamemo.sources.recordings.reader_output import Block, Damage

OVERRUN_S = 1.0  # an end may be rounded up; further past the recording's, it is in another unit

Audio = tuple[Floats, int]  # samples, and their rate


@dataclass(frozen=True)
class Clip:
    path: Path
    emotion: str
    speaker: str = ""
    corpus: str = ""
    start_s: float = 0.0
    end_s: float | None = None
    fold: str = ""

    @property
    def speaker_key(self) -> str:
        """Who speaks, unique across corpora. With no speaker, the recording stands in."""
        return f"{self.corpus}/{self.speaker}" if self.speaker else str(self.path)

    def __str__(self) -> str:
        whole = not self.start_s and self.end_s is None
        return str(self.path) if whole else f"{self.path} from {self.start_s:g} s"

    def read(self) -> Audio:
        (audio,) = read_clips([self])
        if isinstance(audio, CorpusError):
            raise audio
        return audio


def clip_groups(clips: Sequence[Clip]) -> Ints:
    """A number for each clip's speaker or, with fewer than two speakers, for its recording."""
    keys = [clip.speaker_key for clip in clips]
    if len(set(keys)) < 2:
        keys = [str(clip.path) for clip in clips]
    if len(set(keys)) < 2:
        keys = [str(clip) for clip in clips]
    numbers: dict[str, int] = {}  # in order of appearance, so folds do not depend on folder names
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def read_clips(clips: Sequence[Clip]) -> list[Audio | CorpusError]:
    """Clips of one recording, in one pass through it: each one's audio, or why it has none.

    Of several channels a clip gets the loudest, so that voices are never mixed.
    """
    if not clips[0].path.is_file():
        return [CorpusError("no such file")] * len(clips)
    cuts, position_s = [_Cut(clip) for clip in clips], 0.0
    try:
        with open_bytes(clips[0].path) as stream:
            for piece in read_recording(stream, clips[0].path.name, FeedOptions()):
                unfinished = [cut for cut in cuts if cut.end_s > position_s]
                if not unfinished:
                    break
                if isinstance(piece, Block):
                    for cut in unfinished:
                        cut.take(piece, position_s)
                    position_s += piece.duration_s
                elif isinstance(piece, Damage):  # later times cannot be trusted either
                    problem = f"the recording {piece.problem} at {position_s:.1f} s"
                    return [
                        CorpusError(problem) if c in unfinished else c.finish(position_s)
                        for c in cuts
                    ]
    except (OSError, SourceError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition(":")[0]
        return [CorpusError(f"unreadable ({cause})")] * len(clips)
    return [cut.finish(position_s) for cut in cuts]


class _Cut:
    def __init__(self, clip: Clip) -> None:
        self.end_s = math.inf if clip.end_s is None else clip.end_s
        self._start_s = clip.start_s
        self._parts: list[Audio] = []

    def take(self, block: Block, position_s: float) -> None:
        rate = block.format.sample_rate
        first = round(self._start_s * rate) - round(position_s * rate)
        last = round(min(self.end_s, position_s + block.duration_s) * rate) - round(
            position_s * rate
        )
        if max(first, 0) < last:
            self._parts.append((block.samples()[max(first, 0) : last], rate))

    def finish(self, length_s: float) -> Audio | CorpusError:
        if not self._parts:
            return CorpusError("it starts after the end of the file" if length_s else "it is empty")
        if length_s + OVERRUN_S < self.end_s < math.inf:
            return CorpusError(f"it ends at {self.end_s:g} s, but the file lasts {length_s:.1f} s")
        if len({(part.shape[1], rate) for part, rate in self._parts}) > 1:
            return CorpusError("its rate or its number of channels changes midway")
        samples = np.nan_to_num(np.concatenate([p for p, _ in self._parts]), posinf=0, neginf=0)
        return samples[:, np.abs(samples).sum(axis=0).argmax()], self._parts[0][1]
