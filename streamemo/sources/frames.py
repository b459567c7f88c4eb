"""The few things that any source can say. A stream is known by a number unique in the process."""

from collections.abc import Callable
from threading import Event
from typing import Protocol

import msgspec

from streamemo.audio.formats import Format


class _Frame(msgspec.Struct, array_like=True, tag=True, gc=False):
    stream: int


class Open(_Frame):
    name: str
    source: str
    format: Format
    call: str | None = None
    role: str | None = None
    # How overdue audio may be before the open utterance is closed. None waits for ever.
    patience_s: float | None = None
    # Set by the runner. A live stream cannot be slowed down, so under load it may be shed.
    live: bool = False
    resume_at_s: float | None = None


class Audio(_Frame):
    """Whole samples, or one payload of a compressed codec."""

    data: bytes


class Reformat(_Frame):
    """The audio that follows has another codec or rate."""

    format: Format


class Gap(_Frame):
    """Time with no audio: silence that was not sent or, if `lost`, sound that did not arrive."""

    duration_s: float
    lost: bool = False
    n_packets: int = 0


class Close(_Frame):
    reason: str


class Note(_Frame):
    """Becomes a notice."""

    kind: str
    message: str


NO_STREAM = 0  # the `stream` of a note about the whole process

Frame = Open | Audio | Reformat | Gap | Close | Note
Emit = Callable[[list[Frame]], None]


class Source(Protocol):
    """Making a source claims its port or device, so that a mistake shows before anything runs."""

    @property
    def name(self) -> str: ...

    @property
    def live(self) -> bool:
        """Whether audio is lost if `emit` waits."""

    @property
    def recorded(self) -> bool:
        """Whether it is a file, which can wait for its turn."""

    def run(self, emit: Emit, stop: Event) -> None:
        """Emit frames until the audio ends or `stop` is set. The runner closes the rest."""
