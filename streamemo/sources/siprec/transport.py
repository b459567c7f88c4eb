"""How SIP travels: messages out of a TCP connection, and the addresses of a reply."""

import asyncio
import contextlib
import re
import socket
from dataclasses import replace
from functools import lru_cache
from typing import cast

from streamemo.sources.access import parse_address
from streamemo.sources.endpoint import Address, Endpoint
from streamemo.sources.sip.message import LARGEST_MESSAGE_BYTES, Message, find_message, parameter

_SENT_BY = re.compile(r"\S+\s+\[?([^;,\s\]]+)\]?:(\d{1,5})\b", re.ASCII)


class Connection(asyncio.Protocol):
    """It only gathers bytes. A call outlives the connection that began it."""

    def __init__(self, connections: set[Connection]) -> None:
        self.has_news = False
        self._connections, self._buffer = connections, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.sender: Address = transport.get_extra_info("peername") or ("::", 0)
        self.own_host: str = transport.get_extra_info("sockname")[0]
        self.kind = "tls" if transport.get_extra_info("ssl_object") else "tcp"
        self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        self._buffer, self.has_news = (self._buffer + data).lstrip(), True
        if len(self._buffer) > LARGEST_MESSAGE_BYTES:
            self.transport.pause_reading()

    def take_message(self) -> bytes | None:
        if self.has_news and (span := find_message(self._buffer)):
            message, self._buffer = (
                self._buffer[span[0] : span[1]],
                self._buffer[span[1] :].lstrip(),
            )
            return message
        if self.has_news and not self.transport.is_closing():
            self.transport.resume_reading()
        self.has_news = False
        return None

    def problem(self) -> str | None:
        if self._buffer.startswith(b"\x16\x03"):
            return "it speaks TLS, which needs --tls-cert and --tls-key"
        if len(self._buffer) > LARGEST_MESSAGE_BYTES and not self.has_news:
            return f"it sent {LARGEST_MESSAGE_BYTES:,} bytes with no whole SIP message"
        return None


@lru_cache(maxsize=256)
def host_facing(endpoint: Endpoint, peer: str) -> str:
    """The address from which this machine reaches the peer. Nothing is sent."""
    if parse_address(endpoint.host).is_unspecified:
        with (
            contextlib.suppress(OSError),
            socket.socket(endpoint.family, socket.SOCK_DGRAM) as probe,
        ):
            probe.connect((peer, 9))
            return str(probe.getsockname()[0])
    return endpoint.host


def reply_address(request: Message, sender: Address) -> Address:
    """Always the host that asked. Some send from one port, and listen on the one in their Via."""
    via = request.header("via").partition(",")[0]
    sent_by = _SENT_BY.match(via)
    is_direct = sent_by and sent_by[1].lower() == str(parse_address(sender[0]))
    if sent_by and is_direct and parameter(via, "rport") is None and int(sent_by[2]) < 1 << 16:
        return sender[0], int(sent_by[2]), *sender[2:]
    return sender


def with_source(request: Message, sender: Address) -> Message:
    """Its Via says where it came from, if it asks for that or names another host (RFC 3581)."""
    if "via" not in request.headers:
        return request
    first, *others = request.headers["via"]
    top, comma, rest = first.partition(",")
    host = str(parse_address(sender[0]))
    if parameter(top, "rport") == "":
        top = re.sub(r";\s*rport\b=?", f";received={host};rport={sender[1]}", top, flags=re.I)
    elif host not in top:
        top += f";received={host}"
    return replace(request, headers={**request.headers, "via": [top + comma + rest, *others]})
