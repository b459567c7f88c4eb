"""Whether a set of clips can be learnt from, and what its scores would hold for."""

from collections import Counter
from collections.abc import Sequence

from streamemo.errors import CorpusError
from streamemo.events import UNCERTAIN
from streamemo.text import count
from streamemo.training.corpus.clips import Clip

FEWEST_CLIPS = 3  # of each emotion: fewer cannot be both learnt from and cross-validated
MOST_EMOTIONS = 32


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


def speakers_warning(clips: Sequence[Clip]) -> str | None:
    clips = [clip for clip in clips if clip.emotion]
    if all(clip.speaker for clip in clips) and len({clip.speaker_key for clip in clips}) > 1:
        return None
    cause = "there is one speaker" if all(c.speaker for c in clips) else "clips name no speaker"
    return f"{cause}, so folds are by recording, and the scores hold for these voices only"
