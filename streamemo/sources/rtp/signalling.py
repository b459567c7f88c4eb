"""Learn each flow's call and payload types from the SIP and SDP in a capture. No I/O."""

import contextlib
import ipaddress
import re

from streamemo.errors import SourceError
from streamemo.sources.options import FeedOptions
from streamemo.sources.rtp.flow import Media
from streamemo.sources.rtp.payloads import STATIC_PAYLOADS, Payload, parse_rtpmap
from streamemo.sources.rtp.receiver import Address

_CALL_ID = re.compile(r"^(?:call-id|i)[ \t]*:[ \t]*(\S+)", re.I | re.M)
_FROM_TAG = re.compile(r"^(?:from|f)[ \t]*:.*?;tag=([^;\s]+)", re.I | re.M)
_HOST = re.compile(r"^c=IN IP[46] ([^\s/]+)", re.M)
_AUDIO = re.compile(r"audio (\d{1,5})\S* (\S+)", re.ASCII)
_RTPMAP = re.compile(r"^a=rtpmap:(\d{1,3}) (\S+)", re.M | re.ASCII)


class Signalling:
    def __init__(self, options: FeedOptions) -> None:
        self.saw_sip = False
        self._options = options
        self._first_tags: dict[str, str] = {}
        # What each address asked to receive, and whether it belongs to the side that dialled.
        self._offers: dict[Address, tuple[Media, bool]] = {}
        self._unknown = Media({**STATIC_PAYLOADS, **options.payloads}, None, options.roles)

    def read(self, data: bytes) -> set[Address]:
        """Take any UDP or TCP payload. Returns the addresses whose audio it describes."""
        self.saw_sip = self.saw_sip or b"SIP/2.0" in data[:200]
        if b"\nm=audio " not in data:
            return set()
        described: set[Address] = set()
        text = data.decode(errors="replace")
        call, tag = _first(_CALL_ID, text), _first(_FROM_TAG, text) or ""
        same_way = self._first_tags.setdefault(call or "", tag) == tag
        dialled = same_way != text.startswith("SIP/2.0")
        session, *sections = text.split("\nm=")
        for section in sections:
            audio, host = _AUDIO.match(section), _first(_HOST, section) or _first(_HOST, session)
            if audio and host:
                with contextlib.suppress(ValueError):
                    host = str(ipaddress.ip_address(host))
                media = Media(_payloads(section), call, encrypted="SAVP" in audio[2])
                self._offers[host, int(audio[1])] = media, dialled
                described.add((host, int(audio[1])))
        return described

    def describe(self, sender: Address, destination: Address) -> Media:
        """The first of `--roles` is the side that dialled, and the second the one that answered."""
        sent, received = self._offers.get(sender), self._offers.get(destination)
        known = received or sent
        if known is None:
            return self._unknown
        media, dialled = known
        track = int(dialled) if received else int(not dialled)
        payloads = {**STATIC_PAYLOADS, **(sent[0].payloads if sent else {}), **media.payloads}
        roles = self._options.roles
        roles = roles[track : track + 1] if len(roles) > 1 else roles
        return Media({**payloads, **self._options.payloads}, media.call, roles, media.encrypted)


def _first(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match[1] if match else None


def _payloads(section: str) -> dict[int, Payload]:
    payloads = {}
    for number, rtpmap in _RTPMAP.findall(section):
        with contextlib.suppress(SourceError):
            payloads[int(number)] = parse_rtpmap(rtpmap)
    return payloads
