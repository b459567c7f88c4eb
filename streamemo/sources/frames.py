"""The few things that any source can say. A stream is known by a number unique in the process."""

from collections.abc import Callable, Mapping

import msgspec

from streamemo.audio.formats import Format
from streamemo.events import EndReason, NoticeKind


class StreamMessage(msgspec.Struct, array_like=True, tag=True, gc=False):
    """The base of the frames, and of the runner's commands to its workers."""

    stream: int


class Open(StreamMessage):
    name: str
    source: str
    format: Format
    call: str | None = None
    role: str | None = None
    # How overdue audio may be before the open utterance is closed. None waits for ever.
    patience_s: float | None = None
    clock_s: float | None = None  # when its audio began, if the source keeps its own time
    connection: str | None = None  # tells its caller from others, if calls share its `call`
    parameters: Mapping[str, str] = {}  # all that may become its tags
    sender: str | None = None  # its address, if it comes over a network


class Retag(StreamMessage):
    """Its parameters have changed, as when another agent takes the call."""

    parameters: Mapping[str, str]


class Audio(StreamMessage):
    """Whole samples, or one payload of a compressed codec."""

    data: bytes


class Reformat(StreamMessage):
    """The audio that follows has another codec or rate."""

    format: Format


class Gap(StreamMessage):
    """Time with no audio: silence that was not sent or, if `lost`, sound that did not arrive."""

    duration_s: float
    lost: bool = False
    n_packets: int = 0


class Unread(StreamMessage):
    """Audio that arrived but cannot be decoded."""

    duration_s: float


class Close(StreamMessage):
    """A stream that was closed for now may be closed again, for good."""

    reason: EndReason
    resumable_s: float = 0.0  # for how long a new stream of its call and role is the same caller
    clock_s: float | None = None  # when its audio stopped, if the source keeps its own time
    is_last: bool = False  # nothing follows in its file; the runner finds that out


class Note(StreamMessage):
    """Becomes a notice."""

    kind: NoticeKind
    message: str
    traceback: str | None = None


NO_STREAM = 0  # the `stream` of a note about the whole process

Frame = Open | Retag | Audio | Reformat | Gap | Unread | Close | Note
Emit = Callable[[list[Frame]], None]
