"""Receive RTP on one UDP port or a range of them."""

import contextlib
import selectors
import socket
import struct
import sys
import time
from threading import Event

from streamemo.events import EndReason, NoticeKind
from streamemo.sources.channel_streams import LIVE_PATIENCE_S, drain
from streamemo.sources.endpoint import Endpoint, host_port
from streamemo.sources.frames import NO_STREAM, Emit, Note
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import StallWatch
from streamemo.sources.rtp.datagrams import Address
from streamemo.sources.rtp.flow_description import FlowDescription
from streamemo.sources.rtp.payloads import STATIC_PAYLOADS
from streamemo.sources.rtp.receiver import Receiver
from streamemo.sources.source import Source, SourceKind

BUFFER_BYTES = 32 << 20  # Linux caps this at net.core.rmem_max
BATCH_S = 0.004  # waking for each packet costs more than handling it
TICK_S = 0.02
MOST_AT_ONCE = 2000  # from one socket, before the others get their turn
DROP_CHECK_S = 2.0
_SO_MEMINFO, _DROPS_OFFSET = 55, 32  # Linux's counters for one socket


class RtpSource(Source):
    def __init__(self, endpoint: Endpoint, options: FeedOptions) -> None:
        options.access.require_guard(endpoint.host, takes_secret=False)
        self._sockets = [endpoint.bind(port, socket.SOCK_DGRAM) for port in endpoint.ports]
        self._selector = selectors.DefaultSelector()
        for bound in self._sockets:
            for size in (BUFFER_BYTES // 8, BUFFER_BYTES):
                with contextlib.suppress(OSError):  # macOS refuses a size that Linux would cap
                    bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
            self._selector.register(bound, selectors.EVENT_READ, (bound, bound.getsockname()))
        name = f"rtp://{host_port(*self._sockets[0].getsockname()[:2])}"
        if len(endpoint.ports) > 1:
            name += f"-{endpoint.ports[-1]}"
        super().__init__(name, SourceKind.SERVER)
        media = FlowDescription(
            {**STATIC_PAYLOADS, **options.payloads},
            options.call,
            options.roles,
            parameters=options.parameters,
        )
        self._receiver = Receiver(
            self.name, options, lambda *_: media, patience_s=LIVE_PATIENCE_S, expects_rtp=True
        )

    def run(self, emit: Emit, stop: Event) -> None:
        checked_s, watch = time.monotonic(), StallWatch()
        stopping = False
        while not stopping:
            stopping = stop.is_set()  # one more pass takes what has already arrived
            ready = self._selector.select(TICK_S)
            now_s = time.monotonic()
            if stalled_s := watch.stalled_s(now_s):
                self._receiver.discount_stall(stalled_s, now_s)
            most = MOST_AT_ONCE * (10 if stopping else 1)
            emptied = [self._read(key.data[0], key.data[1], now_s, most) for key, _ in ready]
            self._receiver.tick(now_s)
            if now_s - checked_s > DROP_CHECK_S or stopping:
                checked_s = now_s
                self._count_drops()
            emit(drain(self._receiver.frames))
            if all(emptied):
                time.sleep(BATCH_S)
        self._receiver.close(EndReason.SHUTDOWN)
        emit(self._receiver.frames)
        self._selector.close()
        for bound in self._sockets:
            bound.close()

    def _read(self, bound: socket.socket, destination: Address, now_s: float, most: int) -> bool:
        """Whether the socket was emptied."""
        receive = self._receiver.receive
        try:
            for _ in range(most):
                data, sender = bound.recvfrom(65535)
                receive(data, sender, destination, now_s)
        except BlockingIOError, ConnectionResetError:
            return True
        return False

    def _count_drops(self) -> None:
        total = sum(map(_dropped, self._sockets))
        if total > self.n_kernel_drops:
            message = (
                f"the kernel has dropped {total:,} packets for {self.name}: raise "
                "net.core.rmem_max, or send fewer calls to this machine"
            )
            self._receiver.frames.append(Note(NO_STREAM, NoticeKind.AUDIO_DROPPED, message))
        self.n_kernel_drops = total


def _dropped(bound: socket.socket) -> int:
    if sys.platform == "linux":
        with contextlib.suppress(OSError, struct.error):  # sandboxes may not have the option
            counters = bound.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 64)
            return int(struct.unpack_from("I", counters, _DROPS_OFFSET)[0])
    return 0
