"""Serve calls over TCP, handing each connection's bytes to a `Session`."""

import asyncio
import time
import traceback
from threading import Event
from typing import cast

from streamemo.errors import describe_failure
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.channel_streams import drain
from streamemo.sources.endpoint import Endpoint, host_port, reach_advice
from streamemo.sources.frames import Emit
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import StallWatch
from streamemo.sources.source import Source, SourceKind
from streamemo.sources.tcp.listener import Listener, send_reply
from streamemo.sources.tcp.session import Call, Session

BATCH_S = 0.005
SWEEP_S = 0.5
GREETING_S = 10.0  # for a connection to show that it is a call
# A sender that is replaying a recording is slowed to this, so that it cannot starve live calls.
MOST_BYTES_PER_S = 1_000_000
LARGE_READ_BYTES = 16_384


class TcpSource(Source):
    def __init__(
        self, scheme: str, endpoint: Endpoint, options: FeedOptions, session: type[Session]
    ) -> None:
        options.access.require_guard(endpoint.host, takes_secret=scheme.startswith("ws"))
        self._listener = Listener(scheme, endpoint, options.access, tls=scheme == "wss")
        super().__init__(self._listener.name, SourceKind.SERVER)
        self.options, self.session, self.frames = options, session, self._listener.frames
        self.connections: set[_Connection] = set()
        self._host = endpoint.host

    def advice(self) -> list[str]:
        return reach_advice(self.name, self._host, "TCP")

    def run(self, emit: Emit, stop: Event) -> None:
        asyncio.run(self._serve(emit, stop))

    async def _serve(self, emit: Emit, stop: Event) -> None:
        swept_s, watch = 0.0, StallWatch()
        while not stop.is_set():
            await asyncio.sleep(BATCH_S)
            self._listener.accept(lambda: _Connection(self))
            self.is_full = self._listener.is_full
            now_s = time.monotonic()
            if stalled_s := watch.stalled_s(now_s):
                for connection in self.connections:
                    connection.discount_stall(stalled_s, now_s)
            if now_s - swept_s > SWEEP_S:
                swept_s = now_s
                for connection in list(self.connections):
                    connection.check_idle(now_s)
            emit(drain(self.frames))
        self._listener.close()
        for connection in list(self.connections):
            connection.shut_down()
        emit(self.frames)


class _Connection(asyncio.Protocol):
    def __init__(self, server: TcpSource) -> None:
        self._server = server
        self._opened_s = self._received_s = time.monotonic()
        self._has_failed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        server = self._server
        self._transport = cast(asyncio.Transport, transport)
        host, port, *_ = transport.get_extra_info("peername") or ("::", 0)
        self._call = Call(server.frames, server.name, host_port(host, port), server.options)
        self._session = server.session(self._call)
        server.connections.add(self)

    def data_received(self, data: bytes) -> None:
        if self._call.finished:
            return
        self._received_s = time.monotonic()
        if self._has_failed:
            return
        try:
            reply = self._session.receive(data)
        except Exception as error:  # asyncio would close the connection, which may hang up a call
            self._has_failed = True
            self._call.note(
                NoticeKind.STREAM_ERROR, describe_failure(error), traceback.format_exc()
            )
            self._call.close(EndReason.ERROR)
            return
        send_reply(self._transport, reply)
        if self._call.finished:
            self._transport.close()
        elif len(data) >= LARGE_READ_BYTES:
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(len(data) / MOST_BYTES_PER_S, self._resume)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._call.finish(EndReason.CONNECTION_LOST if exc else EndReason.HANGUP, resumable=True)

    def discount_stall(self, stalled_s: float, now_s: float) -> None:
        """The server was not listening for this long, which is no silence of the sender's."""
        self._opened_s += stalled_s
        self._received_s += min(stalled_s, max(now_s - self._received_s, 0))

    def check_idle(self, now_s: float) -> None:
        idle_s = self._server.options.idle_s
        if not self._call.admitted and now_s - self._opened_s > min(GREETING_S, idle_s):
            self._call.refuse("closed, because it did not start a call")
            self._transport.abort()
        elif now_s - self._received_s > idle_s:
            self._received_s = float("inf")
            self._call.note(NoticeKind.IDLE, f"nothing for {idle_s:g} s; the connection stays open")
            self._call.close(EndReason.IDLE, resumable=True)

    def shut_down(self) -> None:
        self._call.finish(EndReason.SHUTDOWN)
        self._transport.abort()

    def _resume(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()
