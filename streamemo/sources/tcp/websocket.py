"""A WebSocket connection: the upgrade, who gets in, and whole messages. No I/O."""

import logging
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import parse_qsl, urlsplit

from websockets.exceptions import PayloadTooBig
from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import SEND_EOF, State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol

from streamemo.errors import SourceError
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.tcp.dialects import genesys
from streamemo.sources.tcp.session import Call
from streamemo.sources.tcp.websocket_messages import MediaMessages

LARGEST_MESSAGE_BYTES = 1 << 20

_quiet = logging.Logger("websocket", logging.CRITICAL)  # failures become notices instead


class WebSocketSession:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._protocol = ServerProtocol(
            select_subprotocol=_first_offered, max_size=LARGEST_MESSAGE_BYTES, logger=_quiet
        )
        self._query: dict[str, str] | None = None  # once it is let in
        self._messages: MediaMessages | genesys.AudioHookMessages | None = None
        self._parts: list[Frame] = []

    def receive(self, data: bytes) -> bytes:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Request):
                self._protocol.send_response(self._answer(event))
            elif isinstance(event, Frame) and self._query is not None:
                self._frame(event)
        replies = self._protocol.data_to_send()
        if SEND_EOF in replies and not self._call.finished:
            self._finish()
        return b"".join(replies)

    def _answer(self, request: Request) -> Response:
        call = self._call
        headers = {name.lower(): value for name, value in request.headers.raw_items()}
        status = HTTPStatus.FORBIDDEN
        try:
            reason = call.options.access.refuses_request(request.path, headers)
            if reason is None:
                query = dict(parse_qsl(urlsplit(request.path).query))
                call.options = call.options.with_parameters(query)
        except ValueError:
            reason = "its address or credentials are malformed"
        except SourceError as error:
            status, reason = HTTPStatus.BAD_REQUEST, str(error)
        if reason:
            call.refuse(f"refused, because {reason}")
            return self._protocol.reject(status, f"{status.phrase}\n")
        response = self._protocol.accept(request)
        if self._protocol.handshake_exc is None:
            self._query, call.admitted = query, True
        return response

    def _frame(self, frame: Frame) -> None:
        if frame.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            self._parts.append(frame)
            if frame.fin:
                parts, self._parts = self._parts, []
                data = b"".join([part.data for part in parts])
                self._messages = self._messages or self._choose_messages(data)
                self._messages.receive(data, is_text=parts[0].opcode is Opcode.TEXT)
            elif not frame.data and len(self._parts) > 1:
                self._parts.pop()  # empty fragments would not count towards the size limit

    def _choose_messages(self, first: bytes) -> MediaMessages | genesys.AudioHookMessages:
        if genesys.is_open(first):
            return genesys.AudioHookMessages(self._call, self._query or {}, self._send_text)
        return MediaMessages(self._call, self._query or {})

    def _send_text(self, text: bytes) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_text(text)

    def _finish(self) -> None:
        if self._query is None:
            self._call.note(NoticeKind.REFUSED, "refused, because it is not a WebSocket request")
        elif isinstance(self._protocol.parser_exc, PayloadTooBig):
            self._call.note(
                NoticeKind.MESSAGE_LIMIT, f"a message is over {LARGEST_MESSAGE_BYTES:,} bytes"
            )
        elif self._protocol.parser_exc:
            self._call.note(NoticeKind.BAD_MESSAGE, "the WebSocket framing is broken")
        self._call.finish(
            EndReason.ERROR if self._protocol.parser_exc else EndReason.HANGUP, resumable=True
        )


def _first_offered(_: ServerProtocol, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    return offered[0] if offered else None
