"""Find SIP messages and their SDP in captured packets. No I/O."""

import contextlib
import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from streamemo.errors import SourceError
from streamemo.sources.rtp.datagrams import Address
from streamemo.sources.rtp.payloads import Payload, parse_rtpmap
from streamemo.sources.rtp.reorder import distance

MOST_CONNECTIONS, MOST_RUNS, LONGEST_RUN_BYTES = 4096, 16, 1 << 17
_METHODS = "INVITE|ACK|BYE|CANCEL|OPTIONS|REGISTER|PRACK|UPDATE|INFO|NOTIFY|REFER|MESSAGE|SUBSCRIBE"
_FIRST_LINE = rf"(?:SIP/2\.0 (\d\d\d)\b.*|({_METHODS}) \S+ SIP/2\.0\r?)\n"
_FIRST_LINE_BYTES = re.compile(_FIRST_LINE.encode())
_BLANK_LINE = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"^(?:content-length|l)[ \t]*:[ \t]*(\d{1,9})", re.I | re.M)
_CALL_ID = re.compile(r"^(?:call-id|i)[ \t]*:[ \t]*(\S+)", re.I | re.M)
_FROM_TAG = re.compile(r"^(?:from|f)[ \t]*:.*?;\s*tag\s*=\s*([^;\s]+)", re.I | re.M)
_TO_TAG = re.compile(r"^(?:to|t)[ \t]*:.*?;[ \t]*tag\s*=\s*([^;\s]+)", re.I | re.M)
# A display name may hold anything, and a user may be followed by a password or by parameters.
_USER = r"""[ \t]*:[ \t]*+(?:"(?:[^"\\\n]|\\.)*"[ \t]*<|[^"<\n]*<)?(?:sips?|tel):([^@:;>\s]+)"""
_PARTIES = {
    name: re.compile(rf"^(?:{name}|{name[0]}){_USER}", re.I | re.M) for name in ("from", "to")
}
_SEQUENCE_METHOD = re.compile(r"^cseq[ \t]*:[ \t]*\d+[ \t]+(\w+)", re.I | re.M)
_RECORDING = re.compile(r"^require[ \t]*:.*siprec|\+sip\.src|application/rs-metadata", re.I | re.M)
_HOST = re.compile(r"^c=IN IP[46] ([^\s/]+)", re.M)
_AUDIO = re.compile(r"audio (\d{1,5})\S* (\S+)", re.ASCII)
_RTPMAP = re.compile(r"^a=rtpmap:(\d{1,3}) (\S+)", re.M | re.ASCII)
_LABEL = re.compile(r"^a=label:(\S+)", re.M)


@dataclass(frozen=True)
class Message:
    method: str  # of the request, or of the one that is answered
    status: int | None
    call: str
    from_tag: str
    to_tag: str | None
    is_recording: bool
    parties: dict[str, str]  # the users in its `from` and `to`


@dataclass(frozen=True)
class AudioLine:
    """One `m=audio` section of SDP: where its author receives, and what."""

    host: str
    port: int
    payloads: dict[int, Payload]
    encrypted: bool
    label: str | None


def parse_message(text: str) -> Message | None:
    first = re.match(_FIRST_LINE, text.lstrip())
    if not first or not (call := _first(_CALL_ID, text)):
        return None
    return Message(
        first[2] or _first(_SEQUENCE_METHOD, text) or "INVITE",
        int(first[1]) if first[1] else None,
        call,
        _first(_FROM_TAG, text) or "",
        _first(_TO_TAG, text),
        bool(_RECORDING.search(text)),
        {name: unquote(user) for name, each in _PARTIES.items() if (user := _first(each, text))},
    )


def parse_audio_lines(text: str) -> list[AudioLine]:
    session, *sections = text.split("\nm=")
    lines = []
    for section in sections:
        audio, host = _AUDIO.match(section), _first(_HOST, section) or _first(_HOST, session)
        if audio and host:
            with contextlib.suppress(ValueError):
                host = str(ipaddress.ip_address(host))
            encrypted, label = "SAVP" in audio[2], _first(_LABEL, section)
            lines.append(AudioLine(host, int(audio[1]), _payloads(section), encrypted, label))
    return lines


class Reassembler:
    """Whole SIP messages from TCP segments, which may be repeated, missing or out of order."""

    def __init__(self) -> None:
        # For each direction, the runs of bytes not yet used, by their first sequence number.
        self._runs: dict[tuple[Address, Address], dict[int, bytes]] = {}

    def feed(self, path: tuple[Address, Address], sequence: int, data: bytes) -> Iterator[bytes]:
        if not data or not (path in self._runs or data[:16].isascii()):
            return
        runs = self._runs.pop(path, {})
        for start in list(runs):
            ahead = distance(start, sequence, 32)
            if 0 <= ahead <= len(data):
                data += runs.pop(start)[len(data) - ahead :]
            elif -len(runs[start]) <= ahead < 0:
                earlier = runs.pop(start)
                sequence, data = start, earlier[:-ahead] + data + earlier[len(data) - ahead :]
        while span := _find_message(data):
            if data[: span[0]].strip():  # the end of a message whose start may yet come
                runs[sequence] = data[: span[0]]
            yield data[span[0] : span[1]]
            sequence, data = sequence + span[1], data[span[1] :]
        if data and len(data) < LONGEST_RUN_BYTES:
            runs[sequence] = data
        if runs:
            self._runs[path] = dict(list(runs.items())[-MOST_RUNS:])
        if len(self._runs) > MOST_CONNECTIONS:
            del self._runs[next(iter(self._runs))]


def _find_message(data: bytes) -> tuple[int, int] | None:
    first = b"SIP/2.0" in data and _FIRST_LINE_BYTES.search(data)
    if not first or not (blank := _BLANK_LINE.search(data, first.start())):
        return None
    length = _LENGTH.search(data, first.start(), blank.end())
    end = blank.end() + int(length[1]) if length else len(data)
    return (first.start(), end) if end <= len(data) else None


def _first(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match[1] if match else None


def _payloads(section: str) -> dict[int, Payload]:
    payloads = {}
    for number, rtpmap in _RTPMAP.findall(section):
        with contextlib.suppress(SourceError):
            payloads[int(number)] = parse_rtpmap(rtpmap)
    return payloads
