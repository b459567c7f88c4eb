"""Run clips through the live frontend, in parallel and through a cache."""

import hashlib
import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

import streamemo
from streamemo.arrays import Bools, Floats, Ints, Labels
from streamemo.errors import CorpusError
from streamemo.features import FeatureSet
from streamemo.files import cache_folder, write_whole
from streamemo.monitor.frontend import Frontend, Segment
from streamemo.training.corpus.clips import Clip, read_clips
from streamemo.training.extraction.simulated_line import PACKET_S, Line, random_line
from streamemo.training.progress import Progress, silent

BATCH_CLIPS = 100
WORKER_IDLE_S = 2  # each holds an encoder, and the projection that comes next needs the memory
NO_SPEECH = "no speech was found"
FEATURE_CODE = (
    "audio/*.py",
    "features/**/*.py",
    "monitor/frontend.py",
    "sources/recordings/*.py",
    "training/corpus/clips.py",
    "training/extraction/extract.py",
    "training/extraction/simulated_line.py",
)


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
        """A number for each speaker or, with fewer than two speakers, for each recording."""
        return clip_groups(self.clips)[self.clip_index]

    @property
    def named(self) -> Bools:
        """Whether each row's clip names its speaker."""
        return np.array([bool(clip.speaker) for clip in self.clips])[self.clip_index]

    def used_clips(self) -> list[Clip]:
        return [self.clips[index] for index in np.unique(self.clip_index)]

    def where(self, keep: Bools) -> "Examples":
        columns = ("features", "duration_s", "clip_index", "copy")
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})


def is_harsh(copy: int | Ints) -> Bools:
    """Every second augmented copy is."""
    return np.asarray((copy > 0) & (copy % 2 == 0))


def clip_groups(clips: Sequence[Clip]) -> Ints:
    keys = [clip.voice for clip in clips]
    if len(set(keys)) < 2:
        keys = [str(clip.path) for clip in clips]
    if len(set(keys)) < 2:
        keys = [str(clip) for clip in clips]
    numbers: dict[str, int] = {}  # in order of appearance, so folds do not depend on folder names
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def extract_features(
    clips: Sequence[Clip],
    features: FeatureSet,
    *,
    telephone: bool = True,
    augment: int = 0,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Examples:
    """`augment` adds that many copies, in each of which a speaker has one random line."""
    features.prepare()
    by_voice = defaultdict(list)
    for index, clip in enumerate(clips):
        by_voice[clip.voice if clip.speaker else ""].append(index)
    batches = [
        (indices[at : at + BATCH_CLIPS], copy)
        for copy in range(augment + 1)
        for indices in by_voice.values()
        for at in range(0, len(indices), BATCH_CLIPS)
    ]
    jobs = [([clips[i] for i in indices], features, telephone, copy) for indices, copy in batches]
    paths = [_cache_path(*job) for job in jobs]
    missing = [number for number, path in enumerate(paths) if not _is_whole(path)]
    n_jobs = n_jobs if len(missing) > 1 else 1
    parallel = Parallel(n_jobs, return_as="generator", idle_worker_timeout=WORKER_IDLE_S)
    fresh = parallel(delayed(_extract_batch)(*jobs[number]) for number in missing)
    for done, (result, number) in enumerate(zip(fresh, missing, strict=True), 1):
        buffer = io.BytesIO()
        np.savez(buffer, **result)
        write_whole(paths[number], buffer.getvalue())
        progress("Features", done / len(missing), "")
    return _gather(clips, features, batches, paths)


def _gather(
    clips: Sequence[Clip],
    features: FeatureSet,
    batches: list[tuple[list[int], int]],
    paths: list[Path],
) -> Examples:
    """Read the cached batches into one set of examples."""
    skipped: dict[int, str] = {}
    rows = []
    for (indices, copy), path in zip(batches, paths, strict=True):
        with np.load(path) as stored:
            index = np.array(indices)[stored["clip"]]
            rows.append((stored["duration_s"], index, np.full(len(index), copy)))
            if copy == 0:
                problems = zip(indices, stored["problems"], strict=True)
                skipped |= {i: str(why) for i, why in problems if why}
    duration_s, clip_index, copies = map(np.concatenate, zip(*rows, strict=True))
    # Filled a batch at a time, so that the features are never in memory twice.
    wanted, n_read, n_kept = ~np.isin(clip_index, list(skipped)), 0, 0
    matrix = np.empty((wanted.sum(), len(features.names)), features.dtype)
    for path in paths:
        with np.load(path) as stored:
            part = stored["features"]
        kept = part[wanted[n_read : n_read + len(part)]]
        matrix[n_kept : n_kept + len(kept)] = kept
        n_read, n_kept = n_read + len(part), n_kept + len(kept)
    return Examples(clips, matrix, duration_s[wanted], clip_index[wanted], copies[wanted], skipped)


def hear(
    samples: Floats, rate: int, features: FeatureSet, line: Line | None, rng: np.random.Generator
) -> list[Segment]:
    """The utterances that a monitor finds in these samples at the far end of `line`."""
    if line:
        samples, rate = line.carry(samples, rate, rng)
    frontend, segments, at = Frontend(features, rate), [], 0
    size = round(PACKET_S * rate)
    lost = rng.random(len(samples) // size) < (line.packet_loss if line else 0)
    for start in (size * np.flatnonzero(lost)).tolist():
        segments += frontend.feed(samples[at:start]) + frontend.gap(PACKET_S, lost=True)
        at = start + size
    return segments + frontend.feed(samples[at:]) + frontend.pause()


def _extract_batch(
    clips: list[Clip], features: FeatureSet, telephone: bool, copy: int
) -> dict[str, np.ndarray]:
    heard: list[list[Segment]] = [[] for _ in clips]
    problems = ["it has no label"] * len(clips)
    by_path = defaultdict(list)
    for index, clip in enumerate(clips):
        if clip.emotion:
            by_path[clip.path].append(index)
    for indices in by_path.values():
        for index, audio in zip(indices, read_clips([clips[n] for n in indices]), strict=True):
            if isinstance(audio, CorpusError):
                problems[index] = str(audio)
                continue
            clip, line = clips[index], Line() if telephone else None
            if copy:
                rng = _rng(clip.speaker or clip.path.name, copy)
                line = random_line(rng, harsh=bool(is_harsh(copy)), telephone=telephone)
            heard[index] = hear(
                *audio, features, line, _rng(f"{clip.path.name}{clip.start_s}", copy)
            )
            problems[index] = "" if heard[index] else NO_SPEECH
    rows = [(index, segment) for index, segments in enumerate(heard) for segment in segments]
    matrix = np.array([segment.features for _, segment in rows], features.dtype)
    return {
        "features": matrix.reshape(len(rows), len(features.names)),
        "duration_s": np.array([segment.end_s - segment.start_s for _, segment in rows]),
        "clip": np.array([index for index, _ in rows], int),
        "problems": np.array(problems),
    }


def _rng(name: str, copy: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode(errors="replace")), copy])


def _cache_path(clips: list[Clip], *settings: object) -> Path:
    stats = [clip.path.stat() if clip.path.is_file() else None for clip in clips]
    versions = [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats]
    spans = [(str(c.path), c.start_s, c.end_s, c.speaker, bool(c.emotion)) for c in clips]
    key = hashlib.sha256(_code_version() + ascii((spans, versions, settings)).encode())
    return cache_folder() / "features" / f"{key.hexdigest()[:32]}.npz"


@cache
def _code_version() -> bytes:
    """Cached features go stale with any change to the code that makes them."""
    package = Path(streamemo.__file__).parent
    files = sorted(path for pattern in FEATURE_CODE for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # missing or damaged; a broken header raises nearly anything
        return False
