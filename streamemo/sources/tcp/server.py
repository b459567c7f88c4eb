"""Accept TCP connections, with or without TLS, and hand their bytes to a `Session` each."""

import asyncio
import socket
import ssl
import time
import traceback
from threading import Event
from typing import cast

from streamemo.errors import SourceError, describe_failure
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.access import Access
from streamemo.sources.channel_streams import drain
from streamemo.sources.endpoint import Endpoint, has_spare_files, host_port
from streamemo.sources.frames import NO_STREAM, Emit, Frame, Note
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import StallWatch
from streamemo.sources.source import Source, SourceKind
from streamemo.sources.tcp.session import Call, Session

BATCH_S = 0.005
SWEEP_S = 0.5
GREETING_S = 10.0  # for a connection to show that it is a call
# A sender that is replaying a recording is slowed to this, so that it cannot starve live calls.
MOST_BYTES_PER_S = 1_000_000
LARGE_READ_BYTES = 16_384
MOST_ACCEPTED = 200  # at once, before the calls that are running get their turn
AT_FILE_LIMIT = "is at the open-file limit, so new calls wait unheard: raise it (ulimit -n)"


class TcpSource(Source):
    def __init__(
        self, scheme: str, endpoint: Endpoint, options: FeedOptions, session: type[Session]
    ) -> None:
        if len(endpoint.ports) > 1:
            raise SourceError(f"{scheme}:// takes one port, not a range")
        options.access.require_guard(endpoint.host, takes_secret=scheme.startswith("ws"))
        self._tls = _tls_context(options.access) if scheme == "wss" else None
        self._socket = endpoint.bind(endpoint.ports[0], socket.SOCK_STREAM)
        address = host_port(*self._socket.getsockname()[:2])
        super().__init__(f"{scheme}://{address}", SourceKind.SERVER)
        self.options, self.session = options, session
        self.frames: list[Frame] = []
        self.connections: set[_Connection] = set()
        self._greeting: set[asyncio.Task[None]] = set()

    def run(self, emit: Emit, stop: Event) -> None:
        asyncio.run(self._serve(emit, stop))

    async def _serve(self, emit: Emit, stop: Event) -> None:
        swept_s, watch = 0.0, StallWatch()
        while not stop.is_set():
            await asyncio.sleep(BATCH_S)
            self._accept()
            now_s = time.monotonic()
            if stalled_s := watch.stalled_s(now_s):
                for connection in self.connections:
                    connection.discount_stall(stalled_s, now_s)
            if now_s - swept_s > SWEEP_S:
                swept_s = now_s
                for connection in list(self.connections):
                    connection.check_idle(now_s)
            emit(drain(self.frames))
        self._socket.close()
        for connection in list(self.connections):
            connection.shut_down()
        emit(self.frames)

    def _accept(self) -> None:
        """asyncio's own server would take the last descriptor, and then log each failure.

        A call that must wait stays in the kernel's queue: closing it could hang it up.
        """
        for _ in range(MOST_ACCEPTED):
            self.is_full = self.is_full and not has_spare_files(self._socket)
            if self.is_full:
                return
            try:
                accepted = self._socket.accept()[0]
            except BlockingIOError, ConnectionError:
                return
            except OSError:
                self.is_full = True
            else:
                self._greeting.add(task := asyncio.create_task(self._connect(accepted)))
                task.add_done_callback(self._greeting.discard)
                self.is_full = not has_spare_files(self._socket)
            if self.is_full:
                self.frames.append(
                    Note(NO_STREAM, NoticeKind.STREAM_LIMIT, f"{self.name} {AT_FILE_LIMIT}")
                )

    async def _connect(self, accepted: socket.socket) -> None:
        peer = "a sender"
        try:
            peer = accepted.getpeername()[0]
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: _Connection(self),
                accepted,
                ssl=self._tls,
                ssl_handshake_timeout=GREETING_S if self._tls else None,
            )
        except ssl.SSLError as error:
            message = f"{peer} on {self.name}: refused, because TLS failed ({error.reason})"
            self.frames.append(Note(NO_STREAM, NoticeKind.REFUSED, message))
        except OSError:  # it has gone already
            accepted.close()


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
        if reason := server.options.access.refuses_peer(host):
            self._refuse(f"refused, because {reason}")
            return
        # An admitted connection is never timed out, so TCP has to find the ones whose peer died.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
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
        # A peer that sends pings and never reads the answers must not fill our memory.
        if reply and self._transport.get_write_buffer_size() < LARGE_READ_BYTES:
            self._transport.write(reply)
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
            self._refuse("closed, because it did not start a call")
        elif now_s - self._received_s > idle_s:
            self._received_s = float("inf")
            self._call.note(NoticeKind.IDLE, f"nothing for {idle_s:g} s; the connection stays open")
            self._call.close(EndReason.IDLE, resumable=True)

    def shut_down(self) -> None:
        self._call.finish(EndReason.SHUTDOWN)
        self._transport.abort()

    def _refuse(self, message: str) -> None:
        self._call.refuse(message)
        self._transport.abort()

    def _resume(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()


def _tls_context(access: Access) -> ssl.SSLContext:
    if access.tls_cert is None:
        raise SourceError("wss:// needs a certificate: add --tls-cert FILE --tls-key FILE")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(access.tls_cert, access.tls_key)
    except OSError as error:
        raise SourceError(f"cannot use {access.tls_cert} and its key: {error}") from error
    return context
