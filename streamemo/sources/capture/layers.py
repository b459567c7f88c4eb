"""Peel the headers and tunnels off a batch of packets, down to their UDP or TCP payloads. No I/O.

A mirror port is mostly other traffic, so every step works on all the packets at once.
"""

from collections.abc import Callable

import numpy as np

from streamemo.arrays import Ints
from streamemo.sources.capture.buffer import Numbers
from streamemo.sources.capture.pcap import Batch

MOST_LAYERS = 24
# A layer is named by its EtherType, by one of these plus its number, or by a number of our own.
IN_IP, LINK = 1 << 16, 2 << 16
ETHERNET, IPV4, IPV6, MPLS, ERSPAN_2 = 0x6558, 0x0800, 0x86DD, 0x8847, 0x88BE
NOTHING, UDP_PAYLOAD, TCP_PAYLOAD, FRAGMENT = range(-4, 0)
ANY_IP, VXLAN, GENEVE, GTP, GTP_EXTENSION, TZSP, TZSP_TAG = range(-11, -4)
REASSEMBLED = 1 << 16  # a link type: a protocol, the size of two addresses, those, and a payload
_TUNNEL_PORTS = {
    **{4789: VXLAN, 8472: VXLAN, 6081: GENEVE, 2152: GTP, 37008: TZSP},
    **{4754: IN_IP + 47, 6635: MPLS},
}

_Rows = Ints | slice
_Peeled = tuple[Ints | int, Ints | int]  # the size of a header, and the layer that follows it


class Layers:
    """Each array has a value for each packet, about its innermost layer."""

    def __init__(self, batch: Batch) -> None:
        self.read = Numbers(batch.data, ">")
        self.kind = LINK + batch.link_types
        self.at, self.end = batch.starts.copy(), batch.starts + batch.sizes
        # Where its two addresses are, their size together, and where the last header began.
        self.hosts, self.hosts_size, self.header = np.zeros((3, len(self.at)), np.int64)
        self.is_cut_short = np.zeros(len(self.at), bool)
        self._peel(slice(None), MOST_LAYERS)

    def _peel(self, rows: _Rows, n_layers: int) -> None:
        """Packets go on together for as long as they have the same layers, as most do."""
        kinds = self.kind[rows]
        is_left = np.ones(len(kinds), bool)
        while n_layers and is_left.any():
            is_alike = kinds == (kind := int(kinds[is_left.argmax()]))
            is_left &= ~is_alike
            if step := _STEPS.get(kind):
                group = rows if is_alike.all() else np.arange(len(self.at))[rows][is_alike]
                self.header[group] = at = self.at[group]
                size, following = step(self, group, at)
                self.at[group] = at = at + size
                self.kind[group] = np.where(at <= self.end[group], following, NOTHING)
                self._peel(group, n_layers - 1)

    def limit(self, rows: _Rows, end: Ints) -> None:
        """To the length that IP states. It states none if the network card is to cut it up."""
        end = np.where(end > self.header[rows], end, self.end[rows])
        self.is_cut_short[rows] |= end > self.end[rows]
        self.end[rows] = np.minimum(end, self.end[rows])


_Step = Callable[[Layers, _Rows, Ints], _Peeled]


def _fixed(size: int, following: int) -> _Step:
    return lambda *_: (size, following)


def _typed(size: int, type_at: int) -> _Step:
    """A header that gives the EtherType of what follows."""
    return lambda layers, _, at: (size, layers.read(at + type_at, 2))


def _any_ip(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    version = layers.read(at) >> 4
    return 0, np.where(version == 4, IPV4, np.where(version == 6, IPV6, NOTHING))


def _ipv4(layers: Layers, rows: _Rows, at: Ints) -> _Peeled:
    layers.hosts[rows], layers.hosts_size[rows] = at + 12, 8
    first, size, _, fragment, protocol = layers.read.several(at, 5, 2)
    layers.limit(rows, at + size)
    kind = np.where(fragment & 0x3FFF, FRAGMENT, IN_IP + (protocol & 0xFF))
    return np.maximum(first >> 6 & 60, 20), kind


def _ipv6(layers: Layers, rows: _Rows, at: Ints) -> _Peeled:
    layers.hosts[rows], layers.hosts_size[rows] = at + 8, 32
    layers.limit(rows, at + 40 + layers.read(at + 4, 2))
    return 40, IN_IP + layers.read(at + 6)


def _ipv6_option(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    return 8 + 8 * layers.read(at + 1), IN_IP + layers.read(at)


def _reassembled(layers: Layers, rows: _Rows, at: Ints) -> _Peeled:
    layers.hosts[rows], layers.hosts_size[rows] = at + 2, layers.read(at + 1)
    return 2 + layers.hosts_size[rows], IN_IP + layers.read(at)


def _tcp(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    return np.maximum(4 * (layers.read(at + 12) >> 4), 20), TCP_PAYLOAD


def _udp(layers: Layers, rows: _Rows, at: Ints) -> _Peeled:
    """A phone may happen to take RTP on a tunnel's port."""
    _, port, _, _, start = layers.read.several(at, 5, 2)
    return 8, np.where(start >> 14 == 2, UDP_PAYLOAD, _AFTER_UDP[port])


def _gre(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    flags, kind = layers.read(at), layers.read(at + 2, 2)
    is_erspan_1 = (kind == ERSPAN_2) & (flags & 0x10 == 0)  # it has no header, nor a sequence
    return 4 + 4 * np.bitwise_count(flags & 0xB0), np.where(is_erspan_1, ETHERNET, kind)


def _erspan_3(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    is_ip = layers.read(at + 10) >> 2 & 31 == 2
    return 12 + 8 * (layers.read(at + 11) & 1), np.where(is_ip, ANY_IP, ETHERNET)


def _geneve(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    return 8 + 4 * (layers.read(at) & 63), layers.read(at + 2, 2)


def _mpls(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    is_last = layers.read(at + 2) & 1 == 1
    is_wire = is_last & (layers.read(at + 4) >> 4 == 0)  # a control word, and then Ethernet
    return 4 + 4 * is_wire, np.where(is_wire, ETHERNET, np.where(is_last, ANY_IP, MPLS))


def _gtp(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    flags = layers.read(at)
    goes_on = (flags & 4 > 0) & (layers.read(at + 11) > 0)
    return np.where(flags & 7, 12, 8), np.where(goes_on, GTP_EXTENSION, ANY_IP)


def _gtp_extension(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    size = 4 * layers.read(at)
    return size, np.where(layers.read(at + size - 1), GTP_EXTENSION, ANY_IP)


def _tzsp_tag(layers: Layers, _: _Rows, at: Ints) -> _Peeled:
    tag = layers.read(at)
    return np.where(tag > 1, 2 + layers.read(at + 1), 1), np.where(tag == 1, ETHERNET, TZSP_TAG)


_AFTER_UDP = np.full(1 << 16, UDP_PAYLOAD, np.int32)
_AFTER_UDP[list(_TUNNEL_PORTS)] = list(_TUNNEL_PORTS.values())
_STEPS: dict[int, _Step] = {
    **dict.fromkeys([LINK + 1, ETHERNET], _typed(14, 12)),
    **dict.fromkeys([LINK + 0, LINK + 108], _fixed(4, ANY_IP)),  # loopback
    **dict.fromkeys([LINK + 12, LINK + 101, LINK + 228, LINK + 229, ANY_IP], _any_ip),
    LINK + 113: _typed(16, 14),  # Linux's "any" interface, in its two versions
    LINK + 276: _typed(20, 0),
    LINK + REASSEMBLED: _reassembled,
    **dict.fromkeys([0x8100, 0x88A8, 0x9100], _typed(4, 2)),  # VLAN tags
    0x8926: _typed(6, 4),  # Cisco's VN-Tag
    0x8864: _fixed(8, ANY_IP),  # PPPoE
    MPLS: _mpls,
    **dict.fromkeys([IPV4, IN_IP + 4], _ipv4),
    **dict.fromkeys([IPV6, IN_IP + 41], _ipv6),
    **dict.fromkeys([IN_IP + 0, IN_IP + 43, IN_IP + 60], _ipv6_option),
    IN_IP + 44: _fixed(8, FRAGMENT),
    IN_IP + 6: _tcp,
    IN_IP + 17: _udp,
    IN_IP + 47: _gre,
    ERSPAN_2: _fixed(8, ETHERNET),
    0x22EB: _erspan_3,
    VXLAN: _fixed(8, ETHERNET),
    GENEVE: _geneve,
    GTP: _gtp,
    GTP_EXTENSION: _gtp_extension,
    TZSP: _fixed(4, TZSP_TAG),
    TZSP_TAG: _tzsp_tag,
}
