"""Refuse requests for another host or from another site, and set every answer's headers."""

import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamemo.console.settings import Settings
from streamemo.sources.access import is_literal, parse_address

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
        "media-src blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._names = {urlsplit(settings.url).hostname}
        if not parse_address(settings.host).is_loopback:
            self._names |= {socket.gethostname().lower(), socket.getfqdn().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> PlainTextResponse | None:
        headers, settings = request.headers, self._settings
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (is_literal(name) or name in self._names):
            return _refuse(400, "The console does not go by that name. Start it with --web-url.")
        is_direct = not (_is_proxy(request, settings) or parse_address(_peer(request)).is_loopback)
        if settings.proxies and is_direct:
            return _refuse(403, f"The console is reached through its proxy, at {settings.url}.")
        origin = headers.get("origin", settings.url).lower()
        is_own = origin == settings.url or origin.partition("://")[2] == host
        is_own &= headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return None if is_own or is_link else _refuse(403, "That request came from another site.")


def client_of(request: Request, settings: Settings) -> str:
    """A proxy adds the address that it saw to the end of the header. The rest may be forged."""
    forwarded = ",".join(request.headers.getlist("x-forwarded-for")).rpartition(",")[2].strip()
    return forwarded if forwarded and _is_proxy(request, settings) else _peer(request)


def _peer(request: Request) -> str:
    return request.client.host if request.client else "::"


def _is_proxy(request: Request, settings: Settings) -> bool:
    return any(parse_address(_peer(request)) in network for network in settings.proxies)


def _refuse(status: int, reason: str) -> PlainTextResponse:
    return PlainTextResponse(f"{reason}\n", status)
