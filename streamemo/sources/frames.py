"""The few things that any source can say. A stream is known by a number unique in the process."""

from collections.abc import Callable
from enum import Enum, auto
from threading import Event
from typing import Protocol

import msgspec

from streamemo.audio.formats import Format
from streamemo.events import EndReason, NoticeKind


class _Frame(msgspec.Struct, array_like=True, tag=True, gc=False):
    stream: int


class Admission(Enum):
    """Whether a stream is analysed. The runner decides."""

    ANALYSED = auto()
    WAITING = auto()  # for room under --max-streams
    AGENT = auto()
    UNNAMED = auto()  # its call has roles, which leave it out
    UNKNOWN = auto()  # its call has roles, and it cannot be told which is its own


class Open(_Frame):
    name: str
    source: str
    format: Format
    call: str | None = None
    role: str | None = None
    # How overdue audio may be before the open utterance is closed. None waits for ever.
    patience_s: float | None = None
    clock_s: float | None = None  # when its audio began, if the source keeps its own time
    connection: str | None = None  # tells its caller from others, if calls share its `call`
    # The runner sets the rest. A live stream cannot be slowed down, so under load it may be shed.
    live: bool = False
    admission: Admission = Admission.ANALYSED
    earlier: int | None = None  # the stream in which this caller was last heard
    pause_s: float = 0.0  # since then
    # After a worker's crash: how far it had come, and how much of that was not analysed.
    restart: tuple[float, float] | None = None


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


class Unread(_Frame):
    """Audio that arrived but cannot be decoded."""

    duration_s: float


class Close(_Frame):
    """A stream that was closed for now may be closed again, to change its `resumable_s`."""

    reason: EndReason
    resumable_s: float = 0.0  # for how long a new stream of its call and role is the same caller
    clock_s: float | None = None  # when its audio stopped, if the source keeps its own time


class Note(_Frame):
    """Becomes a notice."""

    kind: NoticeKind
    message: str
    traceback: str | None = None


class Admit(_Frame):
    """From the runner: the stream's admission has changed."""

    admission: Admission


class Forget(_Frame):
    """From the runner: a stream that was closed will not be resumed."""


NO_STREAM = 0  # the `stream` of a note about the whole process

Frame = Open | Audio | Reformat | Gap | Unread | Close | Note | Admit | Forget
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
