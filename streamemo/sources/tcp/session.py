"""What the protocols over TCP have in common."""

from collections.abc import Sequence
from typing import Protocol

from streamemo.audio.formats import Format
from streamemo.audio.sniffing import Sniffer
from streamemo.errors import SourceError
from streamemo.events import LONGEST_HOLD_S, EndReason, NoticeKind
from streamemo.sources.channel_streams import LIVE_PATIENCE_S, LONGEST_CALL_ID, Tracks
from streamemo.sources.frames import NO_STREAM, Frame, Note
from streamemo.sources.options import FeedOptions, UnknownRole

RECONNECT_S = 30.0  # after a connection closes with no word that its call is over
# What reading a message raises when its fields are not as the protocol has them.
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class Call:
    """The tracks of one connection. They open with their first audio, and again after `close`."""

    def __init__(self, out: list[Frame], source: str, peer: str, options: FeedOptions) -> None:
        self.options = options
        self.admitted = False  # a real call: from now on, only its sender may end the connection
        self.finished = False
        self.id_is_shared = False  # with other calls, so only the connection tells them apart
        self._out, self._source, self._peer = out, source, peer
        self._tracks: dict[str, Tracks] = {}
        self._paused: list[Tracks] = []  # closed, but their call may go on
        self._sniffer: Sniffer | None = None
        self._has_noted_malformed = False

    def sniff(self, labelled: Format, lookalikes: Sequence[str], payload: bytes) -> Format:
        """The format that the connection's audio really has."""
        if self._sniffer is None or self._sniffer.labelled is not labelled:
            self._sniffer = Sniffer(labelled, lookalikes)
        return self._sniffer(payload)

    def track(
        self, audio_format: Format, n_channels: int, roles: Sequence[str], label: str = ""
    ) -> Tracks:
        tracks = self._tracks.get(label)
        if tracks is None:
            self.admitted = True
            name = (self.options.call or self._peer)[:LONGEST_CALL_ID]
            tracks = self._tracks[label] = Tracks(
                self._out,
                f"{name}:{label}" if label else name,
                self._source,
                audio_format,
                n_channels,
                call=self.options.call,
                roles=roles,
                patience_s=LIVE_PATIENCE_S,
                connection=f"{self._peer}{label}" if self.id_is_shared else None,
                parameters=self.options.parameters,
                sender=self._peer,
            )
        elif tracks.format is not audio_format:
            tracks.reformat(audio_format)
        return tracks

    def note(self, kind: NoticeKind, message: str, traceback: str | None = None) -> None:
        message = f"{self._peer} on {self._source}: {message}"
        self._out.append(Note(NO_STREAM, kind, message, traceback))

    def note_malformed(self) -> None:
        """Only a connection's first malformed message gives a notice."""
        if not self._has_noted_malformed:
            self._has_noted_malformed = True
            self.note(NoticeKind.BAD_MESSAGE, "a malformed message was skipped")

    def note_unusable(self, error: SourceError) -> None:
        is_role = isinstance(error, UnknownRole)
        kind = NoticeKind.UNKNOWN_ROLE if is_role else NoticeKind.UNKNOWN_FORMAT
        self.note(kind, f"{error}; its audio is not analysed")

    def refuse(self, message: str) -> None:
        """For a connection that has not started a call."""
        self.note(NoticeKind.REFUSED, message)
        self.finished = True

    def close(self, reason: EndReason, *, resumable: bool = False) -> None:
        """It is `resumable` unless the sender has said that the call is over."""
        resumable_s = RECONNECT_S if reason == EndReason.HANGUP else LONGEST_HOLD_S
        closing = [*self._tracks.values(), *self._paused * (not resumable)]
        for tracks in closing:
            tracks.close(reason, resumable_s * resumable)
        self._paused = (closing or self._paused) if resumable else []
        self._tracks.clear()

    def finish(self, reason: EndReason, *, resumable: bool = False) -> None:
        """The connection has no more to say, and may be closed."""
        self.close(reason, resumable=resumable)
        self.finished = True


class Session(Protocol):
    def __init__(self, call: Call) -> None: ...

    def receive(self, data: bytes) -> bytes:
        """Take bytes cut anywhere. Returns what the protocol must answer, which is never audio."""
