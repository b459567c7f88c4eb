"""Read many UDP sockets, and count what the kernel drops."""

import contextlib
import selectors
import socket
import struct
import sys
from collections.abc import Callable
from typing import NamedTuple

from streamemo.events import NoticeKind
from streamemo.sources.endpoint import Address
from streamemo.sources.frames import NO_STREAM, Frame, Note

BUFFER_BYTES = 32 << 20  # Linux caps this at net.core.rmem_max
MOST_AT_ONCE = 2000  # from one socket, before the others get their turn
DROP_CHECK_S = 2.0
_SO_MEMINFO, _DROPS_OFFSET = 55, 32  # Linux's counters for one socket

Receive = Callable[[bytes, Address, Address, float], None]  # its sender, destination and time


class Reader(NamedTuple):
    bound: socket.socket
    address: Address
    receive: Receive
    room: memoryview  # for the largest datagram. One thread's sockets share it

    def read(self, now_s: float, most: int = MOST_AT_ONCE) -> bool:
        """Whether the socket was emptied."""
        bound, address, receive, room = self
        try:
            for _ in range(most):
                n_bytes, sender = bound.recvfrom_into(room)
                receive(room[:n_bytes].tobytes(), sender, address, now_s)
        except BlockingIOError, ConnectionResetError:
            return True
        return False


class UdpSockets:
    def __init__(self) -> None:
        self.n_drops = 0
        self._selector, self._room = selectors.DefaultSelector(), memoryview(bytearray(65535))
        self._n_closed_drops, self._counted_s = 0, 0.0

    def add(self, bound: socket.socket, receive: Receive) -> None:
        enlarge_buffer(bound)
        reader = Reader(bound, bound.getsockname(), receive, self._room)
        self._selector.register(bound, selectors.EVENT_READ, reader)

    def __len__(self) -> int:
        return len(self._selector.get_map())

    def read(self, bound: socket.socket, now_s: float) -> None:
        self._selector.get_key(bound).data.read(now_s)

    def remove(self, bound: socket.socket) -> None:
        """It is closed."""
        with bound:
            self._n_closed_drops += _dropped(bound)
            self._selector.unregister(bound)

    def ready(self, timeout_s: float) -> list[Reader]:
        return [key.data for key, _ in self._selector.select(timeout_s)]

    def count_drops(self, source: str, now_s: float) -> list[Frame]:
        """A notice if there are more. It looks only now and then."""
        if now_s - self._counted_s < DROP_CHECK_S:
            return []
        self._counted_s, before = now_s, self.n_drops
        self.n_drops = self._n_closed_drops + sum(map(_dropped, self._sockets()))
        message = (
            f"the kernel has dropped {self.n_drops:,} packets for {source}: raise "
            "net.core.rmem_max, or send fewer calls to this machine"
        )
        return [Note(NO_STREAM, NoticeKind.AUDIO_DROPPED, message)] * (self.n_drops > before)

    def close(self) -> None:
        for bound in self._sockets():
            bound.close()
        self._selector.close()

    def _sockets(self) -> list[socket.socket]:
        return [key.data.bound for key in self._selector.get_map().values()]


def enlarge_buffer(bound: socket.socket) -> None:
    for size in (BUFFER_BYTES // 8, BUFFER_BYTES):
        with contextlib.suppress(OSError):  # macOS refuses a size that Linux would cap
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)


def _dropped(bound: socket.socket) -> int:
    if sys.platform == "linux":
        with contextlib.suppress(OSError, struct.error):  # sandboxes may not have the option
            counters = bound.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 64)
            return int(struct.unpack_from("I", counters, _DROPS_OFFSET)[0])
    return 0
