"""Clips on disk. Other files in their folder are never touched."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from streamemo.clips.names import has_expired, is_clip, with_transcripts
from streamemo.errors import SinkError

LONGEST_WRITE_S = 600.0


class StoredClip(NamedTuple):
    written_s: float
    name: str
    n_bytes: int


class ClipFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SinkError(f"cannot keep clips in {self.path}: {error.strerror}") from error
        if not os.access(self.path, os.W_OK):
            raise SinkError(f"cannot keep clips in {self.path}: it is not writable")

    def check(self) -> None:
        if not (self.path.is_dir() and os.access(self.path, os.R_OK)):
            raise SinkError(
                f"cannot read clips in {self.path}: it is not a folder that can be read"
            )

    def has(self, name: str) -> bool:
        return is_clip(name) and not has_expired(name) and os.path.isfile(self.path / name)

    def read(self, name: str) -> bytes | None:
        with contextlib.suppress(OSError):
            return (self.path / name).read_bytes() if self.has(name) else None
        return None

    def stored(self) -> list[StoredClip]:
        """Oldest first."""
        clips = []
        for name in filter(is_clip, os.listdir(self.path)):
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(self.path / name)
                clips.append(StoredClip(status.st_mtime, name, status.st_size))
        return sorted(clips)

    def delete(self, names: Iterable[str]) -> None:
        for name in with_transcripts(names):
            (self.path / name).unlink(missing_ok=True)

    def delete_expired(self) -> None:
        self.delete(filter(has_expired, os.listdir(self.path)))

    def delete_drafts(self) -> None:
        """Those that a monitor was writing when it was killed."""
        for path in self.path.glob(f".{'[0-9a-f]' * 32}.part"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > LONGEST_WRITE_S:
                    path.unlink()
