"""What the protocols over TCP have in common."""

from collections.abc import Sequence
from typing import Protocol

from streamemo.audio.formats import Format
from streamemo.sources.frames import NO_STREAM, Frame, Note
from streamemo.sources.options import FeedOptions
from streamemo.sources.tracks import LIVE_PATIENCE_S, LONGEST_CALL_ID, Tracks


class Call:
    """The tracks of one connection. They open with their first audio, and again after `close`."""

    def __init__(self, out: list[Frame], source: str, peer: str, options: FeedOptions) -> None:
        self.options = options
        self.admitted = False  # a real call: from now on, only its sender may end the connection
        self.finished = False
        self._out, self._source, self._peer = out, source, peer
        self._tracks: dict[str, Tracks] = {}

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
            )
        elif tracks.format is not audio_format:
            tracks.reformat(audio_format)
        return tracks

    def note(self, kind: str, message: str) -> None:
        self._out.append(Note(NO_STREAM, kind, f"{self._peer} on {self._source}: {message}"))

    def close(self, reason: str) -> None:
        for tracks in self._tracks.values():
            tracks.close(reason)
        self._tracks.clear()

    def finish(self, reason: str) -> None:
        """The conversation is over, and the connection may be closed."""
        self.close(reason)
        self.finished = True


class Session(Protocol):
    def __init__(self, call: Call) -> None: ...

    def receive(self, data: bytes) -> bytes:
        """Take bytes cut anywhere. Returns what the protocol must answer, which is never audio."""
