"""Pick from a batch of packets those that may be RTP or SIP. No I/O."""

import operator
import socket
import struct
from typing import cast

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
FIRST_LINE_BYTES = 200
_SPARE = bytes(16)  # so that a header can be read whole, however short its packet is
_SIP_STARTS = np.array([[int.from_bytes(word)] for word in (b"INVI", b"SIP/", b"OPTI", b"REGI")])
_IS_NOT_RTP = np.isin(np.arange(1 << 16), [53, 123, 137, 138, 443, 500, 5353, 5355])  # by port


class Unwrapper:
    def __init__(self) -> None:
        self.n_packets = self.n_cut_short = 0
        self.unknown_links: set[int] = set()
        self._is_sip_port = np.arange(1 << 16) == 5060  # over TCP. Others are learnt
        self._fragments: dict[bytes, dict[int, tuple[bytes, bool]]] = {}

    def __call__(self, batch: Batch, depth: int = 0) -> list[Datagram]:
        layers = Layers(batch)
        self.n_packets += len(batch.starts) * (not depth)
        self.unknown_links.update(batch.link_types[layers.kind >= LINK].tolist())
        self.n_cut_short += int((layers.is_cut_short & (layers.kind == UDP_PAYLOAD)).sum())
        rows, sequences = self._choose(layers, batch.data)
        data, hosts = memoryview(batch.data).toreadonly(), layers.hosts[rows]
        addresses = _cut(data, hosts, hosts + layers.hosts_size[rows])
        ports = layers.read(layers.header[rows], 4).astype(">u4").view("V4").tolist()
        paths = map(operator.add, addresses, ports, strict=True)
        payloads = _cut(data, layers.at[rows], layers.end[rows])
        times_s = batch.times_s[rows].tolist()
        found = list(zip(times_s, paths, sequences.tolist(), payloads, strict=True))
        if depth < MOST_NESTED and (joined := self._join(batch, layers)):
            found = sorted(found + self(joined, depth + 1), key=lambda datagram: datagram[0])
        return found

    def _choose(self, layers: Layers, data: bytes | bytearray) -> tuple[Ints, Ints]:
        """The rows that are wanted, and their sequence numbers."""
        is_whole = ~layers.is_cut_short & (layers.at < layers.end)
        udp = np.flatnonzero(is_whole & (layers.kind == UDP_PAYLOAD))
        udp = udp[~_IS_NOT_RTP[_lower_port(layers, udp)]]
        start = layers.read(layers.at[udp], 4)
        is_rtp = start >> 30 == 2
        kept = is_rtp | _is_text(start)
        rows, sequences = udp[kept], np.where(is_rtp[kept], RTP, TEXT)
        tcp = np.flatnonzero(is_whole & (layers.kind == TCP_PAYLOAD))
        ports, start = _lower_port(layers, tcp), layers.read(layers.at[tcp], 4)
        is_new = np.logical_or.reduce(start == _SIP_STARTS) & ~self._is_sip_port[ports]
        for port, at in zip(ports[is_new], layers.at[tcp[is_new]], strict=True):
            self._is_sip_port[port] |= b"SIP/2.0" in data[at : at + FIRST_LINE_BYTES]
        tcp = tcp[self._is_sip_port[ports]]
        order = np.argsort(rows := np.concatenate([rows, tcp]), kind="stable")
        return rows[order], np.concatenate([sequences, layers.read(layers.header[tcp] + 4, 4)])[
            order
        ]

    def _join(self, batch: Batch, layers: Layers) -> Batch | None:
        """An INVITE often exceeds one frame, and so does a full frame in a tunnel."""
        data, packets, rows = batch.data, [], []
        for row in np.flatnonzero((layers.kind == FRAGMENT) & ~layers.is_cut_short).tolist():
            hosts = bytes(data[layers.hosts[row] : layers.hosts[row] + layers.hosts_size[row]])
            header = data[layers.header[row] : layers.at[row]]
            if len(header) == 8:
                protocol, place, number = struct.unpack("!BxH4s", header)
                offset, is_last = place & ~7, not place & 1
            else:
                number, place, protocol = struct.unpack_from("!4x2sHxB", header)
                offset, is_last = 8 * (place & 0x1FFF), not place & 0x2000
            piece = bytes(data[layers.at[row] : layers.end[row]])
            if whole := self._add_fragment(hosts + number, offset, piece, is_last):
                packets.append(bytes([protocol, len(hosts)]) + hosts + whole)
                rows.append(row)
        if not packets:
            return None
        sizes = np.array(list(map(len, packets)))
        link_types = np.full(len(rows), REASSEMBLED)
        return Batch(
            b"".join([*packets, _SPARE]),
            sizes.cumsum() - sizes,
            sizes,
            batch.times_s[rows],
            link_types,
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


def _cut(data: memoryview, starts: Ints, ends: Ints) -> list[bytes]:
    """Slices of one size are cut all at once, and most have the same."""
    sizes, pieces = ends - starts, np.empty(len(starts), object)
    for size in np.unique(sizes).tolist():
        windows = np.ndarray((len(data) - size + 1,), f"V{size}", data, strides=(1,))
        pieces[sizes == size] = windows[starts[sizes == size]]
    return cast(list[bytes], pieces.tolist())


def _lower_port(layers: Layers, rows: Ints) -> Ints:
    """Which is usually the server's."""
    ports = layers.read(layers.header[rows], 4)
    return np.asarray(np.minimum(ports >> 16, ports & 0xFFFF))


def _is_text(start: Ints) -> Bools:
    """Whether four bytes are ASCII, and the first is no control but a line's end."""
    first = start >> 24
    return np.asarray((start & 0x80808080 == 0) & ((first >= 32) | (first == 13) | (first == 10)))
