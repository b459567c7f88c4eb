"""Keep the features of each batch of clips on disk, until the clips or the code change."""

import hashlib
import io
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import streamemo
from streamemo.files import cache_folder, write_whole
from streamemo.training.corpus.clips import Clip

FEATURE_CODE = (
    "audio/*.py",
    "features/**/*.py",
    "monitor/frontend.py",
    "sources/recordings/*.py",
    "training/corpus/clips.py",
    "training/extraction/clip_features.py",
    "training/extraction/effects.py",
    "training/extraction/extract.py",
    "training/extraction/simulated_line.py",
)


def entry_path(clips: list[Clip], *settings: object) -> Path:
    stats = [clip.path.stat() if clip.path.is_file() else None for clip in clips]
    versions = [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats]
    spans = [(str(c.path), c.start_s, c.end_s, c.speaker, bool(c.emotion)) for c in clips]
    key = hashlib.sha256(_code_version() + ascii((spans, versions, settings)).encode())
    return cache_folder() / "features" / f"{key.hexdigest()[:32]}.npz"


def is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # missing or damaged; a broken header raises nearly anything
        return False


def write_entry(path: Path, arrays: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_whole(path, buffer.getvalue())


@cache
def _code_version() -> bytes:
    package = Path(streamemo.__file__).parent
    files = sorted(path for pattern in FEATURE_CODE for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()
