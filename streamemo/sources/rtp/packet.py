"""RTP and RTCP on the wire (RFC 3550)."""

import struct

import msgspec

HEADER_BYTES = 12
_HEADER = struct.Struct("!BBHII")
_RTCP_TYPES = range(192, 224)  # no RTP packet has this second byte (RFC 5761)
_BYE = 203


class Packet(msgspec.Struct, gc=False):
    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes
    arrived_s: float


def parse_rtp(data: bytes, now_s: float = 0.0) -> Packet | None:
    """None for anything that is not a whole RTP packet."""
    if len(data) < HEADER_BYTES:
        return None
    flags, second, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
    if flags >> 6 != 2 or second in _RTCP_TYPES:
        return None
    start, end = HEADER_BYTES, len(data)
    if flags & 0x3F:
        start += 4 * (flags & 0x0F)
        if flags & 0x10:
            start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
        if flags & 0x20:
            end -= data[-1]
        if start > end:
            return None
    return Packet(second & 0x7F, sequence, timestamp, ssrc, data[start:end], now_s)


def follows(data: bytes, model: Packet, n_after: int, n_ticks: int) -> bool:
    """Whether it is the packet that is due so many after this one, with nothing new in it."""
    sequence, timestamp = model.sequence + n_after, model.timestamp + n_after * n_ticks
    header = _HEADER.pack(
        0x80, model.payload_type, sequence & 0xFFFF, timestamp & 0xFFFFFFFF, model.ssrc
    )
    return data.startswith(header) and len(data) == HEADER_BYTES + len(model.payload)


def is_side_traffic(data: bytes) -> bool:
    """RTCP, keep-alives, STUN, ZRTP and DTLS, which may all share RTP's port (RFC 7983)."""
    if len(data) < HEADER_BYTES or data[4:8] in (b"\x21\x12\xa4\x42", b"ZRTP"):
        return True
    return (data[0] >> 6 == 2 and data[1] in _RTCP_TYPES) or (
        20 <= data[0] < 26 and data[1] == 0xFE
    )


def parse_goodbyes(data: bytes) -> set[int]:
    """The sources that say BYE in a compound RTCP packet."""
    leaving: set[int] = set()
    at = 0
    while len(data) >= at + 4 and data[at] >> 6 == 2 and data[at + 1] in _RTCP_TYPES:
        end = at + 4 + 4 * int.from_bytes(data[at + 2 : at + 4])
        if data[at + 1] == _BYE:
            last = min(end, len(data), at + 4 + 4 * (data[at] & 0x1F))
            leaving.update(int.from_bytes(data[n : n + 4]) for n in range(at + 4, last - 3, 4))
        at = end
    return leaving
