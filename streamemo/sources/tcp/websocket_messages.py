"""A WebSocket call's messages: a greeting in some dialect, then audio, bare or in JSON. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from streamemo.errors import SourceError
from streamemo.events import MIXED, EndReason
from streamemo.sources.channel_streams import Tracks
from streamemo.sources.options import role_of_side
from streamemo.sources.tcp import dialects
from streamemo.sources.tcp.dialects import asterisk, freeswitch
from streamemo.sources.tcp.dialects.greeting import Greeting
from streamemo.sources.tcp.session import MALFORMED, Call

TRACKS = ("inbound", "outbound")  # in the order that `--roles` names them
JITTER_S = 0.1
LONGEST_CALL_S = 86_400
MOST_LATE_CHUNKS = 50
MOST_UNEXPLAINED = 4  # text messages before any audio. FreeSWITCH sends one
_UNKNOWN_DIALECT = f"its messages are not those of {dialects.NAMES}"


class _Chunk(msgspec.Struct):
    payload: bytes
    track: str = "inbound"
    timestamp: float | None = None  # in milliseconds
    chunk: int | None = None


@dataclass
class _Position:
    origin_s: float
    end_s: float = 0.0
    chunk: int | None = None


class MediaMessages:
    """A message that makes no sense gives one notice, and the connection stays open."""

    def __init__(self, call: Call, query: Mapping[str, str]) -> None:
        self._query = query
        self._call, self._url_options = call, call.options
        self._greeting: Greeting | None = None
        self._positions: dict[str, _Position] = {}
        self._n_unexplained = 0
        self._unusable = False

    def receive(self, data: bytes, *, is_text: bool) -> None:
        if self._unusable:
            return
        try:
            if is_text:
                self._text(data)
            else:
                self._binary(data)
        except SourceError as error:
            self._unusable = True
            self._call.note_unusable(error)
        except MALFORMED:
            self._call.note_malformed()

    def _binary(self, data: bytes) -> None:
        options = self._call.options
        if self._greeting is None:
            if options.codec is None and options.sample_rate is None:
                raise SourceError(
                    "bare audio needs a format: add --format s16le --rate HZ, or ?rate=HZ"
                )
            audio_format = replace(options, codec=options.codec or "s16le").raw_format()
            self._greeting = Greeting(audio_format, n_channels=None)
        self._track(self._greeting, data, options.roles).audio(data)

    def _text(self, data: bytes) -> None:
        message: dict[str, Any] = {}  # FreeSWITCH's text is free-form
        if data.startswith(asterisk.START.encode()):
            message = asterisk.parse_words(data.decode())
        elif data.lstrip().startswith(b"{"):
            message = msgspec.json.decode(data)
        event = message.get("event")
        if event == "media" and self._greeting:
            self._chunk(self._greeting, msgspec.convert(message["media"], _Chunk, strict=False))
        elif event == "stop":
            self._call.close(EndReason.HANGUP)
        elif event == "start" or self._greeting is None:  # not key presses and other later news
            self._open(message, event)

    def _open(self, message: dict[str, Any], event: object) -> None:
        if greeting := dialects.greet(message):
            self._call.close(EndReason.FORMAT_CHANGED, resumable=True)
            self._call.options, self._positions = self._url_options, {}
            self._identify(greeting.call, greeting.parameters)
            self._call.id_is_shared = (
                greeting.id_is_shared and self._call.options.call == greeting.call
            )
            self._adjust_roles(greeting)
            self._greeting = greeting
            return
        self._n_unexplained += 1
        is_start = event == "start" and (
            "start" in message or self._url_options.sample_rate is None
        )
        if is_start or event == "media" or self._n_unexplained > MOST_UNEXPLAINED:
            raise SourceError(_UNKNOWN_DIALECT)
        if identity := freeswitch.identify(message):
            self._identify(*identity)

    def _identify(self, call_id: object, parameters: Any) -> None:
        """A `call` parameter wins over the system's own id, so that two legs can share one."""
        options = self._call.options.with_call_parameters(parameters)
        self._call.options = replace(options, call=options.call or str(call_id or "") or None)

    def _adjust_roles(self, greeting: Greeting) -> None:
        roles = self._call.options.roles
        names = (*greeting.parameters, *self._query)
        has_own_role = any(name.lower() in ("role", "roles") for name in names)
        if greeting.voices:
            roles = (MIXED,) if greeting.voices == MIXED else roles[:1]
        elif greeting.tracks == ["outbound"] and has_own_role and len(roles) == 1:
            roles *= 2  # the call's one role names its one track, whichever that is
        self._call.options = replace(self._call.options, roles=roles)

    def _chunk(self, greeting: Greeting, media: _Chunk) -> None:
        label, roles = media.track.removesuffix("_track"), self._call.options.roles
        side = TRACKS.index(label)  # any other track is a malformed message
        if greeting.n_channels == 1:
            roles = role_of_side(roles, side)
        time_s = (media.timestamp or 0) / 1000
        if (position := self._positions.get(label)) is None:  # Plivo counts from 1970
            position = self._positions[label] = _Position(time_s if time_s > LONGEST_CALL_S else 0)
        n_missing = media.chunk - position.chunk - 1 if media.chunk and position.chunk else 0
        gap_s = time_s - position.origin_s - position.end_s
        if -MOST_LATE_CHUNKS < n_missing < -1 and gap_s < 0:
            return  # Telnyx may send a chunk late, and it has been counted as lost
        tracks = self._track(greeting, media.payload, roles, label)
        longest_s = LONGEST_CALL_S - position.end_s
        if 0 < gap_s < longest_s and 0 < n_missing < 2**31:
            tracks.gap(gap_s, lost=True, n_packets=n_missing)
        elif JITTER_S < gap_s < longest_s:
            tracks.gap(gap_s)
        else:
            gap_s = 0.0
        position.end_s += gap_s + tracks.format.duration_s(media.payload) / len(tracks.streams)
        position.chunk = media.chunk
        tracks.audio(media.payload)

    def _track(
        self, greeting: Greeting, data: bytes, roles: tuple[str, ...], label: str = ""
    ) -> Tracks:
        audio_format = greeting.format
        n_channels = greeting.n_channels or self._call.options.n_channels
        if greeting.lookalikes and n_channels == 1:
            audio_format = self._call.sniff(audio_format, greeting.lookalikes, data)
        return self._call.track(audio_format, n_channels, roles, label)
