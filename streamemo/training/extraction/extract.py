"""Run clips through the live frontend, in parallel and through a cache."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from streamemo.arrays import Floats
from streamemo.errors import CorpusError
from streamemo.features import FeatureSet
from streamemo.monitor.frontend import Frontend, Segment
from streamemo.training.corpus.clips import Clip, read_clips
from streamemo.training.extraction import cache
from streamemo.training.extraction.clip_features import NO_SPEECH, Examples, is_harsh
from streamemo.training.extraction.simulated_line import PACKET_S, SimulatedLine, random_line
from streamemo.training.progress import Progress, silent

BATCH_CLIPS = 100
WORKER_IDLE_S = 2  # each holds an encoder, and the projection that comes next needs the memory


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
    by_speaker = defaultdict(list)
    for index, clip in enumerate(clips):
        by_speaker[clip.speaker_key if clip.speaker else ""].append(index)
    batches = [
        (indices[at : at + BATCH_CLIPS], copy)
        for copy in range(augment + 1)
        for indices in by_speaker.values()
        for at in range(0, len(indices), BATCH_CLIPS)
    ]
    jobs = [([clips[i] for i in indices], features, telephone, copy) for indices, copy in batches]
    paths = [cache.entry_path(*job) for job in jobs]
    missing = [number for number, path in enumerate(paths) if not cache.is_whole(path)]
    n_jobs = n_jobs if len(missing) > 1 else 1
    parallel = Parallel(n_jobs, return_as="generator", idle_worker_timeout=WORKER_IDLE_S)
    fresh = parallel(delayed(_extract_batch)(*jobs[number]) for number in missing)
    for done, (result, number) in enumerate(zip(fresh, missing, strict=True), 1):
        cache.write_entry(paths[number], result)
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
    matrix = np.empty((wanted.sum(), len(features.names)), features.kind.dtype)
    for path in paths:
        with np.load(path) as stored:
            part = stored["features"]
        kept = part[wanted[n_read : n_read + len(part)]]
        matrix[n_kept : n_kept + len(kept)] = kept
        n_read, n_kept = n_read + len(part), n_kept + len(kept)
    return Examples(clips, matrix, duration_s[wanted], clip_index[wanted], copies[wanted], skipped)


def extract_segments(
    samples: Floats,
    rate: int,
    features: FeatureSet,
    line: SimulatedLine | None,
    rng: np.random.Generator,
) -> list[Segment]:
    """The utterances that a monitor finds in these samples at the far end of `line`."""
    if line:
        samples, rate = line.transmit(samples, rate, rng)
    frontend, at = Frontend(features, rate), 0
    segments: list[Segment] = []
    size = round(PACKET_S * rate)
    lost = rng.random(len(samples) // size) < (line.packet_loss if line else 0)
    for start in (size * np.flatnonzero(lost)).tolist():
        segments += [*frontend.feed(samples[at:start]), *frontend.gap(PACKET_S, lost=True)]
        at = start + size
    return [*segments, *frontend.feed(samples[at:]), *frontend.pause()]


def _extract_batch(
    clips: list[Clip], features: FeatureSet, telephone: bool, copy: int
) -> dict[str, np.ndarray]:
    found: list[list[Segment]] = [[] for _ in clips]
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
            clip, line = clips[index], SimulatedLine() if telephone else None
            if copy:
                rng = _rng(clip.speaker or clip.path.name, copy)
                line = random_line(rng, harsh=bool(is_harsh(copy)), telephone=telephone)
            rng = _rng(f"{clip.path.name}{clip.start_s}", copy)
            found[index] = extract_segments(*audio, features, line, rng)
            problems[index] = "" if found[index] else NO_SPEECH
    rows = [(index, segment) for index, segments in enumerate(found) for segment in segments]
    matrix = np.array([segment.features for _, segment in rows], features.kind.dtype)
    return {
        "features": matrix.reshape(len(rows), len(features.names)),
        "duration_s": np.array([segment.duration_s for _, segment in rows]),
        "clip": np.array([index for index, _ in rows], int),
        "problems": np.array(problems),
    }


def _rng(name: str, copy: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode(errors="replace")), copy])
