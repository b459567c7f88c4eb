"""Receive RTP on one UDP port or a range of them, and RTCP on the next."""

import contextlib
import math
import socket
import time
from threading import Event

from streamemo.errors import SourceError
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.channel_streams import LIVE_PATIENCE_S
from streamemo.sources.endpoint import Address, Endpoint, host_port, reach_advice
from streamemo.sources.frames import NO_STREAM, Emit, Note
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import StallWatch
from streamemo.sources.rtp.flow_description import FlowDescription
from streamemo.sources.rtp.packet import parse_goodbyes, parse_rtp
from streamemo.sources.rtp.payloads import STATIC_PAYLOADS
from streamemo.sources.rtp.receiver import Receiver
from streamemo.sources.rtp.sockets import MOST_AT_ONCE, UdpSockets
from streamemo.sources.source import Source, SourceKind

BATCH_S = 0.004  # waking for each packet costs more than handling it
TICK_S = 0.02


class RtpSource(Source):
    def __init__(self, endpoint: Endpoint, options: FeedOptions) -> None:
        options.access.require_guard(endpoint.host, takes_secret=False)
        bound = [endpoint.bind(port, socket.SOCK_DGRAM) for port in endpoint.ports]
        name = f"rtp://{host_port(*bound[0].getsockname()[:2])}"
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
        self._endpoint, self._rtcp_port = endpoint, bound[-1].getsockname()[1] + 1
        self._goodbyes: list[tuple[bytes, Address, Address, float]] = []
        self._sockets = UdpSockets()
        for each in bound:
            self._sockets.add(each, self._receiver.receive)

    def run(self, emit: Emit, stop: Event) -> None:
        sockets, receiver, watch = self._sockets, self._receiver, StallWatch()
        with contextlib.suppress(
            SourceError, OverflowError
        ):  # only now: another source may want it
            sockets.add(self._endpoint.bind(self._rtcp_port, socket.SOCK_DGRAM), self._take_rtcp)
        stopping = False
        while not stopping:
            stopping = stop.is_set()  # one more pass takes what has already arrived
            goodbyes, self._goodbyes = self._goodbyes, []  # a BYE must not overtake its audio
            ready = sockets.ready(TICK_S)
            now_s = time.monotonic()
            if stalled_s := watch.stalled_s(now_s):
                receiver.discount_stall(stalled_s, now_s)
            most = MOST_AT_ONCE * (10 if stopping else 1)
            emptied = [reader.read(now_s, most) for reader in ready]
            for goodbye in goodbyes:
                receiver.receive(*goodbye)
            receiver.tick(now_s)
            receiver.frames += sockets.count_drops(self.name, math.inf if stopping else now_s)
            self.n_kernel_drops = sockets.n_drops
            emit(receiver.take_frames())
            if all(emptied):
                time.sleep(BATCH_S)
        receiver.close(EndReason.SHUTDOWN)
        emit(receiver.frames)
        sockets.close()

    def advice(self) -> list[str]:
        return reach_advice(self.name, self._endpoint.host, "UDP")

    def _take_rtcp(self, data: bytes, sender: Address, destination: Address, now_s: float) -> None:
        if parse_goodbyes(data):
            self._goodbyes.append((data, sender, destination, now_s))
        elif parse_rtp(data):
            message = (
                f"RTP from {sender[0]} is not analysed: port {destination[1]} is only for the "
                f"RTCP of {self.name}"
            )
            self._receiver.frames.append(Note(NO_STREAM, NoticeKind.REFUSED, message))
