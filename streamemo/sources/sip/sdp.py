"""The media that an SDP body describes (RFC 8866)."""

import contextlib
import ipaddress
import re
from dataclasses import dataclass

from streamemo.errors import SourceError
from streamemo.sources.rtp.payloads import Payload, parse_rtpmap

_HOST = re.compile(r"^c=IN IP[46] ([^\s/]+)", re.M)
_MEDIA = re.compile(r"(\w+) +(\d{1,5})\S* +(\S+)([^\r\n]*)", re.ASCII)
_RTPMAP = re.compile(r"^a=rtpmap:(\d{1,3}) +(\S+)", re.M | re.ASCII)
_LABEL = re.compile(r"^a=label: *(\S+)", re.M)
_DIRECTION = re.compile(r"^a=(sendrecv|sendonly|recvonly|inactive)\b", re.M)


@dataclass(frozen=True)
class MediaLine:
    """One `m=` section: where its author receives, and what."""

    kind: str
    host: str
    port: int  # 0 if the line is refused or removed
    protocol: str
    formats: list[str]
    payloads: dict[int, Payload]
    label: str | None
    direction: str
    attributes: list[str]  # each without its `a=`

    @property
    def is_audio(self) -> bool:
        return self.kind == "audio"

    @property
    def encrypted(self) -> bool:
        return "SAVP" in self.protocol

    @property
    def sends(self) -> bool:
        """An older way to put a call on hold is to give no address."""
        return self.direction in ("sendrecv", "sendonly") and self.host != "0.0.0.0"


def parse_media_lines(text: str) -> list[MediaLine]:
    session, *sections = f"\n{text}".split("\nm=")
    common_host, common_direction = _first(_HOST, session), _first(_DIRECTION, session)
    lines = []
    for section in sections:
        if not (media := _MEDIA.match(section)):
            continue
        host = _first(_HOST, section) or common_host or ""
        with contextlib.suppress(ValueError):
            host = str(ipaddress.ip_address(host))
        lines.append(
            MediaLine(
                media[1].lower(),
                host,
                int(media[2]),
                media[3].upper(),
                media[4].split(),
                _payloads(section),
                _first(_LABEL, section),
                _first(_DIRECTION, section) or common_direction or "sendrecv",
                [line[2:].strip() for line in section.splitlines() if line.startswith("a=")],
            )
        )
    return lines


def _first(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match[1] if match else None


def _payloads(section: str) -> dict[int, Payload]:
    payloads = {}
    for number, rtpmap in _RTPMAP.findall(section):
        with contextlib.suppress(SourceError):
            payloads[int(number)] = parse_rtpmap(rtpmap)
    return payloads
