"""Accept TCP connections from those who may send, with or without TLS."""

import asyncio
import socket
import ssl
from collections.abc import Callable

from streamemo.errors import SourceError
from streamemo.events import NoticeKind
from streamemo.sources.access import Access
from streamemo.sources.endpoint import Endpoint, has_spare_files, host_port
from streamemo.sources.frames import NO_STREAM, Frame, Note

HANDSHAKE_S = 10.0
MOST_ACCEPTED = 200  # at once, before the calls that are running get their turn
MOST_UNSENT_BYTES = 1 << 16
AT_FILE_LIMIT = "is at the open-file limit, so new calls wait unheard: raise it (ulimit -n)"
_TLS_HELLO = b"\x16"

MakeProtocol = Callable[[], asyncio.Protocol]


class Listener:
    """With `tls` None, a sender may choose TLS if there is a certificate."""

    def __init__(self, scheme: str, endpoint: Endpoint, access: Access, tls: bool | None) -> None:
        if len(endpoint.ports) > 1:
            raise SourceError(f"{scheme}:// takes one port, not a range")
        offers_tls = tls or (tls is None and access.tls_cert)
        self._tls, self._needs_tls = _tls_context(scheme, access) if offers_tls else None, tls
        self._socket, self._access = endpoint.bind(endpoint.ports[0], socket.SOCK_STREAM), access
        self.port: int = self._socket.getsockname()[1]
        self.name = f"{scheme}://{host_port(*self._socket.getsockname()[:2])}"
        self.frames: list[Frame] = []
        self.is_full = False
        self._connecting: set[asyncio.Task[None]] = set()

    def accept(self, make_protocol: MakeProtocol) -> None:
        """asyncio's own server would take the last descriptor, and then log each failure.

        A call that must wait stays in the kernel's queue: closing it could hang it up.
        """
        for _ in range(MOST_ACCEPTED):
            self.is_full = self.is_full and not has_spare_files(self._socket)
            if self.is_full:
                return
            try:
                accepted, peer = self._socket.accept()
            except BlockingIOError, ConnectionError:
                return
            except OSError:
                self.is_full = True
            else:
                task = asyncio.create_task(self._connect(accepted, peer[0], make_protocol))
                self._connecting.add(task)
                task.add_done_callback(self._connecting.discard)
                self.is_full = not has_spare_files(self._socket)
            if self.is_full:
                self._note(NoticeKind.STREAM_LIMIT, f"{self.name} {AT_FILE_LIMIT}")

    def close(self) -> None:
        self._socket.close()

    async def _connect(self, accepted: socket.socket, host: str, make: MakeProtocol) -> None:
        reason = self._access.refuses_peer(host)
        try:
            if reason is None:
                # An admitted connection is never timed out, so TCP has to find a peer that died.
                accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                is_tls = self._tls and (
                    self._needs_tls or await _first_byte(accepted) == _TLS_HELLO
                )
                await asyncio.get_running_loop().connect_accepted_socket(
                    make,
                    accepted,
                    ssl=self._tls if is_tls else None,
                    ssl_handshake_timeout=HANDSHAKE_S if is_tls else None,
                )
                return
        except ssl.SSLError as error:
            reason = f"TLS failed ({error.reason})"
        except OSError:  # it has gone already
            pass
        accepted.close()
        if reason:
            self._note(NoticeKind.REFUSED, f"{host} on {self.name}: refused, because {reason}")

    def _note(self, kind: NoticeKind, message: str) -> None:
        self.frames.append(Note(NO_STREAM, kind, message))


def send_reply(transport: asyncio.Transport, reply: bytes) -> None:
    """A peer that asks and never reads the answers must not fill our memory."""
    has_room = not transport.is_closing() and transport.get_write_buffer_size() < MOST_UNSENT_BYTES
    if reply and has_room:
        transport.write(reply)


async def _first_byte(accepted: socket.socket) -> bytes:
    """It is left to be read."""
    loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(accepted, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        loop.remove_reader(accepted)
    return accepted.recv(1, socket.MSG_PEEK)


def _tls_context(scheme: str, access: Access) -> ssl.SSLContext:
    if access.tls_cert is None:
        raise SourceError(f"{scheme}:// needs a certificate: add --tls-cert FILE --tls-key FILE")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(access.tls_cert, access.tls_key)
    except OSError as error:
        raise SourceError(f"cannot use {access.tls_cert} and its key: {error}") from error
    return context
