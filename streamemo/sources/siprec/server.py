"""Take SIP over UDP, TCP and TLS, and the RTP of the recordings that it sets up."""

import asyncio
import contextlib
import errno
import math
import socket
import time
from collections.abc import Callable
from functools import partial
from threading import Event
from typing import cast

from streamemo.errors import SourceError
from streamemo.events import NoticeKind
from streamemo.sources.access import parse_address
from streamemo.sources.channel_streams import LIVE_PATIENCE_S, drain
from streamemo.sources.endpoint import Address, Endpoint, reach_advice
from streamemo.sources.frames import NO_STREAM, Emit, Note
from streamemo.sources.options import UNKNOWN, FeedOptions
from streamemo.sources.pacing import StallWatch
from streamemo.sources.rtp.flow_description import FlowDescription
from streamemo.sources.rtp.receiver import Receiver
from streamemo.sources.rtp.sockets import UdpSockets, enlarge_buffer
from streamemo.sources.sip.message import parse_message
from streamemo.sources.siprec.ports import Ports
from streamemo.sources.siprec.recording import Media
from streamemo.sources.siprec.transport import Connection, host_facing, reply_address, with_source
from streamemo.sources.siprec.user_agent import Peer, UserAgent
from streamemo.sources.source import Source, SourceKind
from streamemo.sources.tcp.listener import Listener, send_reply
from streamemo.text import count

BATCH_S = 0.005
# With many calls, a few packets from each socket at a time take far less work than one.
BATCH_S_PER_SOCKET, LONGEST_BATCH_S = 0.0001, 0.06
MOST_REQUESTS = 100  # in one turn, before the audio is read again
_NO_CALL = FlowDescription(roles=(UNKNOWN,))


class SiprecSource(Source):
    """`siprecs` takes TLS alone."""

    def __init__(self, scheme: str, endpoint: Endpoint, options: FeedOptions) -> None:
        options.access.require_guard(endpoint.host, takes_secret=False)
        self._listener, self._udp = _bind(scheme, endpoint, options)
        super().__init__(self._listener.name, SourceKind.SERVER)
        self._endpoint, self._options, self._sockets = endpoint, options, UdpSockets()
        described: dict[int, FlowDescription] = {}
        self._receiver = Receiver(
            self.name,
            options,
            lambda _, destination: described.get(destination[1], _NO_CALL),
            patience_s=LIVE_PATIENCE_S,
        )
        ports = Ports(endpoint, options.rtp_ports, self._sockets)
        self._agent = UserAgent(Media(self.name, options, ports, self._receiver, described))
        self._connections: set[Connection] = set()

    def run(self, emit: Emit, stop: Event) -> None:
        asyncio.run(self._serve(emit, stop))

    def advice(self) -> list[str]:
        n_invites, n_options = (self._agent.n_requests[name] for name in ("INVITE", "OPTIONS"))
        ports = self._options.rtp_ports
        if n_invites:
            return [
                f"{count(n_invites, 'INVITE')} came. Audio needs UDP ports {ports[0]} to "
                f"{ports[-1]} to be open, its sender in --allow and, behind NAT, --public-host."
            ]
        if n_options:
            return [
                "The sender's OPTIONS were answered, so it can reach this server, but it sent no "
                "INVITE. Check that it is set to record the call that you placed."
            ]
        return reach_advice(self.name, self._endpoint.host, "UDP or TCP" if self._udp else "TLS")

    async def _serve(self, emit: Emit, stop: Event) -> None:
        receiver, agent, sockets, watch = self._receiver, self._agent, self._sockets, StallWatch()
        read_s = 0.0
        while not stop.is_set():
            await asyncio.sleep(BATCH_S)
            self._listener.accept(lambda: Connection(self._connections))
            now_s = time.monotonic()
            if stalled_s := watch.stalled_s(now_s):
                receiver.discount_stall(stalled_s, now_s)
                agent.discount_stall(stalled_s, now_s)
            self._read_udp(now_s)
            for connection in list(self._connections):
                self._read_tcp(connection, now_s)
            if now_s - read_s < min(BATCH_S_PER_SOCKET * len(sockets), LONGEST_BATCH_S):
                continue
            read_s = now_s
            for reader in sockets.ready(0):
                reader.read(now_s)
            agent.tick(now_s)
            receiver.tick(now_s)
            receiver.frames += drain(self._listener.frames) + sockets.count_drops(self.name, now_s)
            self.is_full = agent.is_full or self._listener.is_full
            self.n_kernel_drops = sockets.n_drops
            emit(receiver.take_frames())
        agent.close(time.monotonic())
        emit(receiver.take_frames() + sockets.count_drops(self.name, math.inf))
        self._listener.close()
        sockets.close()
        if self._udp:
            self._udp.close()
        for connection in list(self._connections):
            connection.transport.abort()

    def _read_udp(self, now_s: float) -> None:
        for _ in range(MOST_REQUESTS if self._udp else 0):
            try:
                data, sender = cast(socket.socket, self._udp).recvfrom(65535)
            except BlockingIOError, ConnectionError:
                return
            if reason := self._options.access.refuses_peer(sender[0]):
                self._note(NoticeKind.REFUSED, sender[0], f"refused, because {reason}")
            elif request := parse_message(data):
                send = partial(self._send_udp, reply_address(request, sender))
                peer = self._peer(sender, "udp", host_facing(self._endpoint, sender[0]), send)
                self._agent.receive(with_source(request, sender), peer, now_s)
            elif data.strip(b"\0\r\n "):  # that would be a keep-alive
                self._note(NoticeKind.UNKNOWN_FORMAT, sender[0], "what it sends is not SIP")

    def _read_tcp(self, connection: Connection, now_s: float) -> None:
        transport, sender = connection.transport, connection.sender
        for _ in range(MOST_REQUESTS):
            if (data := connection.take_message()) is None:
                break
            if request := parse_message(data):
                send = partial(send_reply, transport)
                peer = self._peer(sender, connection.kind, connection.own_host, send)
                self._agent.receive(with_source(request, sender), peer, now_s)
        if problem := connection.problem():
            self._note(NoticeKind.BAD_MESSAGE, sender[0], f"closed, because {problem}")
            transport.abort()
        if transport.is_closing() and (problem or not connection.has_news):
            self._connections.discard(connection)

    def _peer(
        self, sender: Address, kind: str, own_host: str, send: Callable[[bytes], None]
    ) -> Peer:
        own_host = self._options.public_host or str(parse_address(own_host))
        return Peer(sender[0], kind, own_host, self._listener.port, send)

    def _send_udp(self, address: Address, reply: bytes) -> None:
        with contextlib.suppress(OSError):  # its sender will ask again
            cast(socket.socket, self._udp).sendto(reply, address)

    def _note(self, kind: NoticeKind, host: str, message: str) -> None:
        self._receiver.frames.append(Note(NO_STREAM, kind, f"{host} on {self.name}: {message}"))


def _bind(
    scheme: str, endpoint: Endpoint, options: FeedOptions
) -> tuple[Listener, socket.socket | None]:
    """Port 0 stands for any that is free for both TCP and UDP."""
    if scheme == "siprecs":
        return Listener(scheme, endpoint, options.access, tls=True), None
    while True:
        listener = Listener(scheme, endpoint, options.access, tls=None)
        try:
            udp = endpoint.bind(listener.port, socket.SOCK_DGRAM)
            enlarge_buffer(udp)
            return listener, udp
        except SourceError as error:
            listener.close()
            if endpoint.ports[0] or getattr(error.__cause__, "errno", 0) != errno.EADDRINUSE:
                raise
