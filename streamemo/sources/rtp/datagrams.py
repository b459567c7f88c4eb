"""Find the UDP or TCP payload in a captured frame. No I/O.

dpkt's classes do this too, but take longer than analysing the audio that they unwrap.
"""

import socket
import struct
from typing import Any

Address = tuple[Any, ...]  # host and port, then more for IPv6

UDP, TCP = 17, 6
_ETHERNET = 1
# Bytes before the IP header, by link type: loopback, raw IP, and Linux's "any" interface.
_HEADER_BYTES = {_ETHERNET: 14, 0: 4, 108: 4, 12: 0, 101: 0, 228: 0, 229: 0, 113: 16, 276: 20}
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8")
_IPV4 = struct.Struct("!BxHHHxB2x4s4s")
_IPV6 = struct.Struct("!4xHBx16s16s")
_PORTS = struct.Struct("!HH")
MOST_FRAGMENTED = 256


class Unwrapper:
    def __init__(self) -> None:
        self.n_cut_short = 0
        self.unknown_links: set[int] = set()
        self._fragments: dict[tuple[bytes, int], bytes] = {}

    def __call__(
        self, link_type: int, frame: bytes
    ) -> tuple[int | None, Address, Address, bytes] | None:
        """TCP's sequence number, or None for UDP; then the sender, destination and payload."""
        if (at := _HEADER_BYTES.get(link_type)) is None:
            self.unknown_links.add(link_type)
            return None
        while link_type in (_ETHERNET, 113) and frame[at - 2 : at] in _VLAN_TAGS:
            at += 4
        version = frame[at] >> 4 if len(frame) >= at + 28 else 0
        if version == 4:
            first, size, number, fragment, protocol, *hosts = _IPV4.unpack_from(frame, at)
            family, start, end = socket.AF_INET, at + 4 * (first & 15), at + size
        elif version == 6 and len(frame) >= at + 48:
            size, protocol, *hosts = _IPV6.unpack_from(frame, at)
            family, start, end, number, fragment = socket.AF_INET6, at + 40, at + 40 + size, 0, 0
        else:
            return None
        if protocol not in (UDP, TCP):
            return None
        if end > len(frame):
            self.n_cut_short += protocol == UDP
            return None
        body = frame[start:end]
        if fragment & 0x3FFF:
            body = self._join((hosts[0], number), fragment, body)
        if len(body) < 13:
            return None
        ports = _PORTS.unpack_from(body)
        sender = socket.inet_ntop(family, hosts[0]), ports[0]
        destination = socket.inet_ntop(family, hosts[1]), ports[1]
        if protocol == UDP:
            return None, sender, destination, body[8:]
        return int.from_bytes(body[4:8]), sender, destination, body[4 * (body[12] >> 4) :]

    def _join(self, key: tuple[bytes, int], fragment: int, body: bytes) -> bytes:
        """An INVITE often exceeds one frame. Returns nothing until its last fragment."""
        so_far = self._fragments.pop(key, b"")
        if len(so_far) != 8 * (fragment & 0x1FFF):
            return b""
        if not fragment & 0x2000:
            return so_far + body
        if len(self._fragments) >= MOST_FRAGMENTED:
            del self._fragments[next(iter(self._fragments))]
        self._fragments[key] = so_far + body
        return b""
