"""Where the console listens, and the checks that it is safe there."""

import contextlib
import re
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from streamemo.console.store import database, users
from streamemo.errors import StreamemoError
from streamemo.sources.access import Network, is_literal, parse_address
from streamemo.sources.endpoint import Endpoint, host_port

_ORIGIN = re.compile(r"https?://([a-z\d.-]+|\[[\da-f:]+\])(:\d{1,5})?/?", re.I | re.ASCII)


@dataclass(frozen=True)
class Settings:
    store: Path
    public_url: str | None = None
    proxies: tuple[Network, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    clips: Path | None = None
    caption: str = ""
    host: str = "127.0.0.1"  # these two are known once it has `claimed` its port
    port: int = 0

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        has_public_name = not is_literal(urlsplit(self.public_url or "//localhost").hostname or "")
        return parse_address(self.host).is_loopback and not (self.proxies or has_public_name)

    @property
    def is_encrypted(self) -> bool:
        return bool(self.tls_cert or self.proxies)

    @property
    def url(self) -> str:
        """As supervisors reach it."""
        host = socket.gethostname() if parse_address(self.host).is_unspecified else self.host
        return self.public_url or f"http{'s' * bool(self.tls_cert)}://{host_port(host, self.port)}"


def parse_public_url(url: str) -> str:
    if not _ORIGIN.fullmatch(url):
        raise StreamemoError("--web-url takes an address with no path: https://calls.example.com")
    return url.lower().rstrip("/")


@contextlib.contextmanager
def claimed(address: str, settings: Settings) -> Iterator[tuple[Settings, socket.socket]]:
    """Take the port and the database, so that any mistake shows before anything runs."""
    endpoint = Endpoint.parse(address)
    if len(endpoint.ports) > 1:
        raise StreamemoError(f"--web takes one port, not {address}")
    settings = replace(settings, host=endpoint.host)
    _check_transport(settings)
    if not (settings.is_local or _has_users(settings.store)):
        raise StreamemoError(
            "other machines can reach the console, so it needs users: "
            f"run streamemo user add NAME --admin --store {settings.store}"
        )
    with endpoint.bind(endpoint.ports[0], socket.SOCK_STREAM) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        database.prepare(settings.store, create=True)
        with database.sole_indexer(settings.store):
            yield replace(settings, port=listener.getsockname()[1]), listener


def _has_users(store: Path) -> bool:
    if not store.exists():
        return False
    database.prepare(store, create=False)
    with database.connect(store) as db:
        return users.has_users(db)


def _check_transport(settings: Settings) -> None:
    if settings.proxies and not settings.public_url:
        raise StreamemoError("--web-proxy needs --web-url, with the proxy's https:// address")
    if not (settings.is_local or settings.is_encrypted):
        raise StreamemoError(
            "other machines can reach the console, so it needs users (streamemo user add) and TLS: "
            "add --tls-cert and --tls-key, or name the proxy that does TLS with --web-proxy"
        )
    if settings.is_encrypted and not settings.url.startswith("https:"):
        raise StreamemoError("with TLS or a proxy, --web-url must begin with https://")
    if settings.tls_key and not settings.tls_cert:
        raise StreamemoError("--tls-key needs --tls-cert")
    if settings.tls_cert:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            raise StreamemoError(f"cannot use --tls-cert and --tls-key: {error}") from error
