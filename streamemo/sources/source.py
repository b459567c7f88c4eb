"""What the runner needs from every source of audio."""

import contextlib
import os
from abc import ABC, abstractmethod
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from threading import Event

from streamemo.events import File
from streamemo.files import digest_of
from streamemo.sources.frames import Emit


class SourceKind(Enum):
    FILE = auto()  # it can wait for its turn
    PIPE = auto()  # it can be slowed down, but should be read from the start
    MICROPHONE = auto()
    SERVER = auto()


class Source(ABC):
    """Making a source claims its port or device, so that a mistake shows before anything runs."""

    n_kernel_drops = 0  # packets that the operating system dropped
    is_paced = False  # a recording that is played at its own speed
    is_full = False  # whether new calls must wait to be accepted

    def __init__(self, name: str, kind: SourceKind, path: Path | None = None) -> None:
        self.name, self.kind, self.path = name, kind, path and Path(os.path.abspath(path))
        self.is_live = kind in (SourceKind.MICROPHONE, SourceKind.SERVER)
        self.can_wait = not self.is_live  # or else its audio is shed when the monitor is late
        self.is_endless = kind is SourceKind.SERVER  # it may bring calls for months
        self.n_bytes, self.modified_s = 0, 0.0
        if path:
            with contextlib.suppress(OSError):  # `run` will tell of that
                status = path.stat()
                self.n_bytes, self.modified_s = status.st_size, status.st_mtime

    @cached_property
    def file(self) -> File | None:
        """How events name it, if it is a file on disk."""
        if self.path is None or self.kind is not SourceKind.FILE:
            return None
        return File(self.path.resolve().as_uri(), digest_of(self.path, self.n_bytes))

    def advice(self) -> list[str]:
        """What a user should look at, if no caller is heard from it."""
        return []

    @abstractmethod
    def run(self, emit: Emit, stop: Event) -> None:
        """Emit frames until the audio ends or `stop` is set. The runner closes the rest."""
