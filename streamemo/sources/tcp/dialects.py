"""The messages of Twilio, jambonz, Asterisk and FreeSWITCH, told apart by their first. No I/O."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from streamemo.audio.codecs import missing_extra
from streamemo.audio.formats import COMPRESSED_RATES, Format
from streamemo.errors import SourceError
from streamemo.sources.options import MIXED, UnknownRole
from streamemo.sources.tcp.session import Call

TWILIO_TRACKS = ("inbound", "outbound")  # in the order that `--roles` names them
TWILIO_JITTER_S = 0.1
LONGEST_CALL_S = 86_400
_JAMBONZ_CHANNELS: dict[object, int] = {"mono": 1, "mixed": 1, "stereo": 2}
_TWILIO_CODECS = {"audio/x-mulaw": "mulaw", "audio/x-alaw": "alaw"}
_ASTERISK_FORMATS = {
    **{"ulaw": Format("mulaw", 8000), "alaw": Format("alaw", 8000)},
    **{"slin": Format("s16le", 8000), "slin44": Format("s16le", 44100)},
    **{f"slin{khz}": Format("s16le", 1000 * khz) for khz in (12, 16, 24, 32, 48, 96, 192)},
    **{codec: Format(codec, rate) for codec, rate in COMPRESSED_RATES.items()},
}


class _TwilioMedia(msgspec.Struct):
    payload: bytes
    track: str = "inbound"
    timestamp: float | None = None
    chunk: int | None = None


@dataclass
class _Position:
    end_s: float = 0.0
    chunk: int | None = None


@dataclass
class MediaMessages:
    """A message that makes no sense gives one notice, and the connection stays open."""

    _call: Call
    _format: Format | None = None
    _n_channels: int = 1
    _positions: dict[str, _Position] = field(default_factory=dict)
    _unusable: bool = False
    _warned: bool = False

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
            kind = "unknown_role" if isinstance(error, UnknownRole) else "unknown_format"
            self._call.note(kind, f"{error}; its audio is not analysed")
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            if not self._warned:
                self._warned = True
                self._call.note("bad_message", "a malformed message was skipped")

    def _binary(self, data: bytes) -> None:
        options = self._call.options
        if self._format is None:
            if options.codec is None and options.sample_rate is None:
                raise SourceError(
                    "bare audio needs a format: add --format s16le --rate HZ, or ?rate=HZ"
                )
            self._format = replace(options, codec=options.codec or "s16le").raw_format()
            self._n_channels = options.n_channels
        self._call.track(self._format, self._n_channels, options.roles).audio(data)

    def _text(self, data: bytes) -> None:
        if data.startswith(b"MEDIA_START"):
            pairs = (word.partition(":") for word in data.decode().split())
            self._start_asterisk({key: value for key, _, value in pairs})
        if not data.lstrip().startswith(b"{"):
            return  # FreeSWITCH's text is free-form
        message = msgspec.json.decode(data)
        event = message.get("event")
        if event == "media":
            self._twilio_media(msgspec.convert(message["media"], _TwilioMedia, strict=False))
        elif event == "stop":
            self._call.close("hangup")
        elif self._format is not None:
            return  # key presses and other news of a running call
        elif event == "start" and "start" in message:
            self._start_twilio(message["start"])
        elif event == "MEDIA_START":
            self._start_asterisk(message)
        elif "sampleRate" in message and ("callSid" in message or "mixType" in message):
            self._start_jambonz(message)
        elif event is None:
            self._identify(message.get("uuid"), message)

    def _start_twilio(self, start: dict[str, Any]) -> None:
        stated = start.get("mediaFormat") or {}
        encoding = stated.get("encoding", "audio/x-mulaw")
        if encoding not in _TWILIO_CODECS:
            raise SourceError(f"the encoding {str(encoding)[:40]!r} is not supported")
        self._identify(start.get("callSid"), start.get("customParameters"))
        # One role for one track names that track, whichever it is.
        roles, only = self._call.options.roles, start.get("tracks")
        if len(roles) == 1 and only == ["outbound"]:
            self._call.options = replace(self._call.options, roles=roles * 2)
        self._format = Format(_TWILIO_CODECS[encoding], int(stated.get("sampleRate", 8000)))

    def _twilio_media(self, media: _TwilioMedia) -> None:
        if self._format is None:
            raise ValueError("media before start")
        index = TWILIO_TRACKS.index(media.track)
        roles = self._call.options.roles[index : index + 1]
        tracks = self._call.track(self._format, 1, roles, media.track)
        position = self._positions.setdefault(media.track, _Position())
        duration_s = self._format.duration_s(media.payload)
        gap_s = 0.0 if media.timestamp is None else media.timestamp / 1000 - position.end_s
        n_missing = media.chunk - position.chunk - 1 if media.chunk and position.chunk else 0
        longest_s = LONGEST_CALL_S - position.end_s
        if 0 < gap_s < longest_s and 0 < n_missing < 2**31:
            tracks.gap(gap_s, lost=True, n_packets=n_missing)
        elif TWILIO_JITTER_S < gap_s < longest_s:
            tracks.gap(gap_s)
        else:
            gap_s = 0.0
        position.end_s += gap_s + duration_s
        position.chunk = media.chunk
        tracks.audio(media.payload)

    def _start_jambonz(self, start: dict[str, Any]) -> None:
        metadata = start.get("metadata")
        self._identify(
            start.get("callSid"), start | (metadata if isinstance(metadata, dict) else {})
        )
        if start.get("mixType") == "mixed":
            self._call.options = replace(self._call.options, roles=(MIXED,))
        self._n_channels = _JAMBONZ_CHANNELS.get(
            start.get("mixType"), self._call.options.n_channels
        )
        self._format = Format("s16le", int(start["sampleRate"]))

    def _start_asterisk(self, start: dict[str, Any]) -> None:
        name = str(start.get("format"))
        if name not in _ASTERISK_FORMATS:
            raise SourceError(f"the format {name[:40]!r} is not supported")
        if problem := missing_extra(_ASTERISK_FORMATS[name].codec):
            raise SourceError(problem)
        call_id = start.get("channel_id") or start.get("connection_id")
        self._identify(call_id, start.get("channel_variables"))
        self._format = _ASTERISK_FORMATS[name]

    def _identify(self, call_id: object, parameters: dict[str, Any] | None) -> None:
        """A `call` parameter wins over the system's own id, so that two legs can share one."""
        options = self._call.options.with_call_parameters(parameters or {})
        self._call.options = replace(options, call=options.call or str(call_id or "") or None)
