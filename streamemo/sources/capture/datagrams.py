"""Pick from a batch of packets those that may be RTP or SIP. No I/O."""

import socket
import struct

import numpy as np

from streamemo.arrays import Bools, Ints
from streamemo.sources.capture.layers import (
    FRAGMENT,
    LINK,
    REASSEMBLED,
    TCP_PAYLOAD,
    UDP_PAYLOAD,
    Layers,
)
from streamemo.sources.capture.pcap import Batch
from streamemo.sources.endpoint import Address

# Its time, its path (two addresses and two ports, packed), TCP's sequence number, and its payload.
Datagram = tuple[float, bytes, int, bytes]
RTP, TEXT = -1, -2  # these stand for the sequence number of a UDP datagram

MOST_FRAGMENTED, MOST_FRAGMENTS, MOST_NESTED = 256, 64, 2
_SIP_STARTS = [int.from_bytes(word[:4]) for word in b"INVITE SIP/ OPTIONS REGISTER UPDATE".split()]
_IS_NOT_RTP = np.isin(np.arange(1 << 16), [53, 123, 137, 138, 443, 500, 5353, 5355])  # by port


class Unwrapper:
    def __init__(self) -> None:
        self.n_packets = self.n_cut_short = 0
        self.unknown_links: set[int] = set()
        self._is_sip_port = np.arange(1 << 16) == 5060  # over TCP. Others are learnt
        self._fragments: dict[bytes, dict[int, tuple[bytes, bool]]] = {}

    def __call__(self, batch: Batch, depth: int = 0) -> list[Datagram]:
        layers, data = Layers(batch), batch.data
        self.n_packets += len(batch.starts) * (not depth)
        self.unknown_links.update(np.unique(batch.link_types[layers.kind >= LINK]).tolist())
        self.n_cut_short += int((layers.is_cut_short & (layers.kind == UDP_PAYLOAD)).sum())
        rows, sequences = self._choose(layers)
        hosts = layers.hosts[rows]
        columns = [hosts, hosts + layers.hosts_size[rows], layers.header[rows], sequences]
        columns += [layers.at[rows], layers.end[rows]]
        found = [
            (time_s, data[host:last_host] + data[ports : ports + 4], sequence, data[start:end])
            for time_s, host, last_host, ports, sequence, start, end in zip(
                batch.times_s[rows].tolist(), *(column.tolist() for column in columns), strict=True
            )
        ]
        if depth < MOST_NESTED and (joined := self._join(batch, layers)):
            found = sorted(found + self(joined, depth + 1), key=lambda datagram: datagram[0])
        return found

    def _choose(self, layers: Layers) -> tuple[Ints, Ints]:
        """The rows that are wanted, and their sequence numbers."""
        is_udp, is_tcp = layers.kind == UDP_PAYLOAD, layers.kind == TCP_PAYLOAD
        rows = np.flatnonzero((is_udp | is_tcp) & ~layers.is_cut_short & (layers.at < layers.end))
        is_udp, is_tcp, header = is_udp[rows], is_tcp[rows], layers.header[rows]
        start, ports = layers.read(layers.at[rows], 4), layers.read(header, 4)
        server = np.minimum(ports >> 16, ports & 0xFFFF)
        self._is_sip_port[server[is_tcp & np.isin(start, _SIP_STARTS)]] = True
        is_rtp = is_udp & (start >> 30 == 2) & ~_IS_NOT_RTP[server]
        is_text = is_udp & _is_text(start) & ~_IS_NOT_RTP[server]
        kept = is_rtp | is_text | (is_tcp & self._is_sip_port[server])
        sequences = np.where(is_tcp[kept], layers.read(header[kept] + 4, 4), TEXT)
        return rows[kept], np.where(is_rtp[kept], RTP, sequences)

    def _join(self, batch: Batch, layers: Layers) -> Batch | None:
        """An INVITE often exceeds one frame, and so does a full frame in a tunnel."""
        data, packets, rows = batch.data, [], []
        for row in np.flatnonzero((layers.kind == FRAGMENT) & ~layers.is_cut_short).tolist():
            hosts = data[layers.hosts[row] : layers.hosts[row] + layers.hosts_size[row]]
            header = data[layers.header[row] : layers.at[row]]
            if len(header) == 8:
                protocol, place, number = struct.unpack("!BxH4s", header)
                offset, is_last = place & ~7, not place & 1
            else:
                number, place, protocol = struct.unpack_from("!4x2sHxB", header)
                offset, is_last = 8 * (place & 0x1FFF), not place & 0x2000
            piece = data[layers.at[row] : layers.end[row]]
            if whole := self._add_fragment(hosts + number, offset, piece, is_last):
                packets.append(bytes([protocol, len(hosts)]) + hosts + whole)
                rows.append(row)
        if not packets:
            return None
        sizes = np.array(list(map(len, packets)))
        link_types = np.full(len(rows), REASSEMBLED)
        return Batch(
            b"".join(packets), sizes.cumsum() - sizes, sizes, batch.times_s[rows], link_types
        )

    def _add_fragment(self, key: bytes, offset: int, piece: bytes, is_last: bool) -> bytes:
        """Returns nothing until all have come, in any order."""
        pieces, whole = self._fragments.pop(key, {}), b""
        pieces[offset] = piece, is_last
        for start, (piece, is_last) in sorted(pieces.items()):
            if start != len(whole):
                break
            whole += piece
            if is_last:
                return whole
        if len(self._fragments) >= MOST_FRAGMENTED:
            del self._fragments[next(iter(self._fragments))]
        if len(pieces) < MOST_FRAGMENTS:
            self._fragments[key] = pieces
        return b""


def ends_of(path: bytes) -> tuple[Address, Address]:
    """Its sender and its destination."""
    size = len(path) // 2 - 2
    family = socket.AF_INET if size == 4 else socket.AF_INET6
    *hosts, port, other_port = struct.unpack(f"!{size}s{size}s2H", path)
    sender, destination = (socket.inet_ntop(family, host) for host in hosts)
    return (sender, port), (destination, other_port)


def _is_text(start: Ints) -> Bools:
    """Whether four bytes are ASCII, and the first is no control but a line's end."""
    first = start >> 24
    return np.asarray((start & 0x80808080 == 0) & ((first >= 32) | (first == 13) | (first == 10)))
