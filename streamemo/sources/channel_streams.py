"""Turn a feed's channels into streams of frames. Every source does this in the same way."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from streamemo.audio.formats import FRAME_SIZES, Format, check_channels
from streamemo.events import CALLER, MIXED, EndReason, NoticeKind
from streamemo.sources.frames import Audio, Close, Frame, Gap, Note, Open, Reformat, Retag, Unread
from streamemo.sources.options import UNNAMED

LONGEST_CALL_ID = 200
# A live feed is this late only when the sender has stopped, as it does to suppress silence.
LIVE_PATIENCE_S = 0.3
# Long, so that a slow writer's audio is cut just as a file's would be.
PIPE_PATIENCE_S = 2.0
ROLES_UNKNOWN = "the call has two sides, and nothing says which is the caller's"

_stream_numbers = itertools.count(1)


class Tracks:
    """One stream for each interleaved channel. Methods append their frames to `out`.

    `roles` name the channels in order. One channel that is given several holds them all, mixed.
    """

    def __init__(
        self,
        out: list[Frame],
        name: str,
        source: str,
        audio_format: Format,
        n_channels: int = 1,
        *,
        call: str | None = None,
        roles: Sequence[str] = (),
        patience_s: float | None = None,
        clock_s: float | None = None,
        connection: str | None = None,
        parameters: Mapping[str, str] | None = None,
        sender: str | None = None,
    ) -> None:
        check_channels(n_channels)
        if n_channels == 1 and len(set(roles)) > 1:
            roles = (MIXED,)
        self.streams = [next(_stream_numbers) for _ in range(n_channels)]
        self._out = out
        self._partial = b""
        self._set_format(audio_format)
        call = call[:LONGEST_CALL_ID] if call else name if n_channels > 1 else None
        self._noted = self.streams[roles.index(CALLER) if CALLER in roles[:n_channels] else 0]
        for index, stream in enumerate(self.streams):
            role = roles[index] if index < len(roles) else UNNAMED if roles else None
            is_unique = role and roles.count(role) == 1
            label = name if n_channels == 1 else f"{name}:{role if is_unique else index + 1}"
            own = connection and f"{connection}:{index}"
            facts = call, role, patience_s, clock_s, own, parameters or {}, sender
            out.append(Open(stream, label, source, audio_format, *facts))

    def audio(self, data: bytes) -> None:
        """Take bytes cut anywhere; a partial sample waits for the rest."""
        if self._partial or len(data) % self._stride:
            data = self._partial + data
            whole = len(data) - len(data) % self._stride
            data, self._partial = data[:whole], data[whole:]
        if not data:
            return
        if len(self.streams) == 1:
            self._out.append(Audio(self.streams[0], data))
            return
        n_channels = len(self.streams)
        samples = np.frombuffer(data, f"V{self._stride // n_channels}")
        for index, stream in enumerate(self.streams):
            self._out.append(Audio(stream, samples[index::n_channels].tobytes()))

    def reformat(self, audio_format: Format) -> None:
        if audio_format != self.format:
            self._set_format(audio_format)
            self._out.extend(Reformat(stream, audio_format) for stream in self.streams)

    def gap(self, duration_s: float, *, lost: bool = False, n_packets: int = 0) -> None:
        self._out.extend(Gap(stream, duration_s, lost, n_packets) for stream in self.streams)

    def unread(self, duration_s: float) -> None:
        self._out.extend(Unread(stream, duration_s) for stream in self.streams)

    def retag(self, parameters: Mapping[str, str]) -> None:
        self._out.extend(Retag(stream, parameters) for stream in self.streams)

    def note(self, kind: NoticeKind, message: str) -> None:
        """One notice for all the channels, on the caller's."""
        self._out.append(Note(self._noted, kind, message))

    def close(
        self, reason: EndReason, resumable_s: float = 0.0, clock_s: float | None = None
    ) -> None:
        self._out.extend(Close(stream, reason, resumable_s, clock_s) for stream in self.streams)

    def _set_format(self, audio_format: Format) -> None:
        self.format = audio_format
        self._stride = FRAME_SIZES.get(audio_format.codec, (1, 0))[0] * len(self.streams)
        self._partial = b""


def drain(frames: list[Frame]) -> list[Frame]:
    """Empty the list that parsers append to, and return what it held."""
    taken = frames[:]
    frames.clear()
    return taken
