"""Genesys AudioHook. Unlike the others, its messages need numbered replies."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from streamemo.audio.formats import Format
from streamemo.errors import SourceError
from streamemo.events import AGENT, CALLER, EndReason, NoticeKind
from streamemo.sources.channel_streams import Tracks
from streamemo.sources.options import role_of_side, without_settings
from streamemo.sources.tcp.session import MALFORMED, Call

CHANNELS = ("external", "internal")  # in the order that its `roles` name them
LONGEST_GAP_S = 86_400
_CODECS = {"PCMU": "mulaw", "L16": "s16le"}
_DURATION = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d*\.?\d+)S)?", re.ASCII)


class _Message(msgspec.Struct):
    version: str
    type: str
    id: str
    seq: int
    position: str = "PT0S"
    parameters: dict[str, Any] = {}


_decoder = msgspec.json.Decoder(_Message)


def is_open(first_message: bytes) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return _decoder.decode(first_message).type == "open"
    return False


class AudioHookMessages:
    """A message that makes no sense gives one notice, and the connection stays open."""

    def __init__(self, call: Call, query: Mapping[str, str], send: Callable[[bytes], None]) -> None:
        self._call, self._query, self._send = call, query, send
        self._n_sent = 0
        self._format: Format | None = None  # from `open` until `close`
        self._roles: list[str] = []  # of its channels
        self._position_s = 0.0
        self._is_paused = False

    def receive(self, data: bytes, *, is_text: bool) -> None:
        try:
            if is_text:
                self._take(_decoder.decode(data))
            elif self._format:
                self._resume(self._position_s)
                self._tracks(self._format).audio(data)
                self._position_s += self._format.duration_s(data) / len(self._roles)
        except MALFORMED:
            self._call.note_malformed()

    def _take(self, message: _Message) -> None:
        given = message.parameters
        match message.type:
            case "open" if not self._n_sent:
                self._open(message)
            case "ping":
                self._reply(message, "pong")
            case "paused" if self._format and not self._is_paused:
                self._is_paused = True
                why = "Genesys has paused the audio, as it does for a hold or a card number"
                self._tracks(self._format).note(NoticeKind.AUDIO_DROPPED, why)
            case "resumed":
                self._resume(_seconds(given["start"]) + _seconds(given["discarded"]))
            case "discarded" if self._format:
                lost_s = self._skip_to(_seconds(given["start"]) + _seconds(given["discarded"]))
                self._tracks(self._format).gap(lost_s, lost=True)
            case "error":
                problem = f"{given.get('code')} {given.get('message')}"[:200]
                self._call.note(NoticeKind.BAD_MESSAGE, f"Genesys reports an error: {problem}")
            case "close":
                self._reply(message, "closed")
                self._close(message)

    def _open(self, message: _Message) -> None:
        given, call = message.parameters, self._call
        try:
            participant = given.get("participant") or {}
            parameters = {"from": participant.get("ani"), "to": participant.get("dnis")}
            parameters |= without_settings(given.get("inputVariables") or {})
            # Whoever dialled, `external` is the customer, so only the call's own roles count.
            options = replace(call.options, roles=()).with_call_parameters(self._query)
            options = options.with_call_parameters(parameters | (given.get("customConfig") or {}))
            call.options = replace(options, call=options.call or str(given["conversationId"]))
            media = _choose_media(given["media"])
            self._position_s = _seconds(message.position)
            if media:
                self._accept(media)
        except SourceError as error:
            self._disconnect(message, error)
        except ValueError, TypeError, KeyError, AttributeError:
            self._disconnect(message, SourceError("its `open` is malformed"))
        else:
            self._reply(message, "opened", media=[media] if media else [], startPaused=False)

    def _disconnect(self, message: _Message, error: SourceError) -> None:
        self._call.note_unusable(error)
        self._reply(message, "disconnect", reason="error", info=str(error))

    def _accept(self, media: dict[str, Any]) -> None:
        roles = self._call.options.roles or (CALLER, AGENT)
        self._roles = [role_of_side(roles, CHANNELS.index(name))[0] for name in media["channels"]]
        self._format = Format(_CODECS[media["format"]], int(media["rate"]))
        if media["channels"] == ["internal"] and self._roles != [CALLER]:
            problem = "Genesys offers only the internal channel, so the caller is not heard"
            self._call.note(NoticeKind.NO_AUDIO, problem)

    def _resume(self, position_s: float) -> None:
        if self._is_paused and self._format:
            self._is_paused, tracks = False, self._tracks(self._format)
            tracks.unread(self._skip_to(position_s))
            tracks.note(NoticeKind.RESUMED, "audio is arriving again")

    def _close(self, message: _Message) -> None:
        if self._is_paused and self._format:
            self._tracks(self._format).unread(self._skip_to(_seconds(message.position)))
        is_over = message.parameters.get("reason") not in ("reconnect", "error")
        self._call.close(EndReason.HANGUP, resumable=not is_over)
        self._format = None

    def _skip_to(self, position_s: float) -> float:
        """Returns how far that was."""
        gap_s = min(max(position_s - self._position_s, 0.0), LONGEST_GAP_S)
        self._position_s += gap_s
        return gap_s

    def _tracks(self, audio_format: Format) -> Tracks:
        return self._call.track(audio_format, len(self._roles), self._roles)

    def _reply(self, to: _Message, kind: str, **parameters: object) -> None:
        self._n_sent += 1
        reply = {
            "version": "2",
            "type": kind,
            "seq": self._n_sent,
            "clientseq": to.seq,
            "id": to.id,
        }
        self._send(msgspec.json.encode(reply | {"parameters": parameters}))


def _choose_media(offers: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Both channels are best, so that the agent's echo can be ignored. A probe may offer none."""
    usable = [
        offer
        for offer in offers
        if offer.get("type") == "audio"
        and offer.get("format") in _CODECS
        and sorted(offer["channels"]) in (["external"], ["internal"], sorted(CHANNELS))
    ]
    if offers and not usable:
        raise SourceError(f"it offers no audio in {' or '.join(_CODECS)}")
    return max(
        usable,
        key=lambda o: ("external" in o["channels"], len(o["channels"]), o["format"] == "PCMU"),
        default=None,
    )


def _seconds(duration: str) -> float:
    """From ISO 8601, as in `PT12.5S`."""
    if not (match := _DURATION.fullmatch(duration)):
        raise ValueError(duration)
    return 3600 * float(match[1] or 0) + 60 * float(match[2] or 0) + float(match[3] or 0)
