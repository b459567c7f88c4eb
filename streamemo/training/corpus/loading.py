"""Find labelled clips in every form that a CORPUS may take."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from streamemo.errors import CorpusError
from streamemo.events import EMOTIONS
from streamemo.labels import canonical_label
from streamemo.sources.recordings.reader import AUDIO_SUFFIXES
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.manifest import read_manifest

MANIFEST = "manifest.csv"
_EMODB = {"W": "ang", "L": "bor", "E": "dis", "A": "fea", "F": "hap", "T": "sad", "N": "neu"}
_RAVDESS = {
    "1": "neutral",
    "2": "calm",
    "3": "happiness",
    "4": "sadness",
    "5": "anger",
    "6": "fear",
    "7": "disgust",
    "8": "surprise",
}
# The public corpora's own file names, and what their emotion codes stand for.
_NAMING: dict[str, tuple[re.Pattern[str], dict[str, str]]] = {
    "emodb": (re.compile(r"(?P<speaker>\d\d)[ab]\d\d(?P<code>[WLEAFTN])[a-z]", re.I), _EMODB),
    "cremad": (re.compile(r"(?P<speaker>1\d{3})_[A-Z]{3}_(?P<code>[A-Z]{3})_[A-Z]{1,2}", re.I), {}),
    "ravdess": (re.compile(r"0\d-0\d-0(?P<code>[1-8])(?:-0\d){3}-(?P<speaker>\d\d)"), _RAVDESS),
}


def load_corpus(*paths: str | Path, emotions: Iterable[str] = ()) -> list[Clip]:
    """The clips of one or more corpora, optionally of some emotions only. No audio is read."""
    found: dict[tuple[Path, float, float | None], Clip] = {}
    for path in paths:
        for clip in _load_one(Path(path)):
            first = found.setdefault((clip.path, clip.start_s, clip.end_s), clip)
            if first.emotion != clip.emotion:
                raise CorpusError(
                    f"{clip.path} is labelled both {first.emotion} and {clip.emotion}"
                )
    clips = list(found.values())
    wanted = {canonical_label(emotion) for emotion in emotions}
    present = Counter(clip.emotion for clip in clips)
    if missing := sorted(wanted - set(present)):
        raise CorpusError(
            f"no clip is labelled {missing[0]}; there are {', '.join(sorted(present))}"
        )
    return [clip for clip in clips if not wanted or clip.emotion in wanted]


def audio_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in AUDIO_SUFFIXES
        and not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
    )


def _load_one(path: Path) -> list[Clip]:
    if not path.exists():
        raise CorpusError(f"{path} does not exist: name a manifest or a folder of clips")
    if path.is_dir():
        path = next((p for p in path.iterdir() if p.name.lower() == MANIFEST), path)
    clips = list(_scan(path.resolve())) if path.is_dir() else read_manifest(path)
    if not clips:
        raise CorpusError(
            f"{path} has no labelled clips: give a CSV with `path` and `emotion` columns, a folder "
            "of emotion-named folders, or EMO-DB, CREMA-D or RAVDESS under their own file names"
        )
    return [_credit_public_corpus(clip) for clip in clips]


def _scan(folder: Path) -> Iterator[Clip]:
    """`EMOTION/clip.wav`, `EMOTION/SPEAKER/clip.wav`, or a public corpus's file names."""
    files = audio_files(folder)
    n_folders = len({path.relative_to(folder).parts[0] for path in files if path.parent != folder})
    for path in files:
        parts = path.relative_to(folder).parts
        if public := _public_name(path):
            filed_as = canonical_label(parts[0])
            yield Clip(
                path, filed_as if filed_as in EMOTIONS else public[2], public[1], str(folder)
            )
        elif len(parts) > 1:
            speaker = parts[1] if len(parts) > 2 else ""
            yield Clip(path, canonical_label(parts[0]), speaker, str(folder))
        elif n_folders:
            yield Clip(path, "", "", str(folder))  # skipped, and listed as having no label


def _public_name(path: Path) -> tuple[str, str, str] | None:
    """The corpus, speaker and emotion that a file's name states."""
    for corpus, (pattern, codes) in _NAMING.items():
        if match := pattern.fullmatch(path.stem):
            code = match["code"].upper()
            return corpus, match["speaker"], canonical_label(codes.get(code, code))
    return None


def _credit_public_corpus(clip: Clip) -> Clip:
    """A public corpus's speakers are the same people wherever their clips are kept."""
    public = _public_name(clip.path)
    if public is None:
        return clip
    same = clip.speaker.lstrip("0") == public[1].lstrip("0")  # spreadsheets turn 03 into 3
    return replace(clip, corpus=public[0], speaker=public[1] if same else clip.speaker)
