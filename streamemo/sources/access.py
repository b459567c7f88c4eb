"""Who may send audio. Each check returns the reason for a refusal, or None."""

import base64
import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from streamemo.errors import SourceError
from streamemo.sources.genesys_signature import KEY_VARIABLE, GenesysKeys

TOKEN_VARIABLE = "STREAMEMO_TOKEN"
TWILIO_VARIABLE = "TWILIO_AUTH_TOKEN"
_SECRETS = f"{TOKEN_VARIABLE}, {TWILIO_VARIABLE} or {KEY_VARIABLE}"
PROXY_HEADERS = ("forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip")

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class Access:
    allow: tuple[Network, ...] = ()
    token: str | None = field(default=None, repr=False)
    twilio_token: str | None = field(default=None, repr=False)
    public_url: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    genesys: GenesysKeys | None = None

    @property
    def has_secret(self) -> bool:
        return bool(self.token or self.twilio_token or self.genesys)

    def require_guard(self, host: str, *, takes_secret: bool) -> None:
        """Refuse to serve beyond loopback with nothing to keep strangers out."""
        if parse_address(host).is_loopback or self.allow or (takes_secret and self.has_secret):
            return
        secrets = f", or set {_SECRETS}" if takes_secret else ""
        raise SourceError(f"other machines can reach {host}: add --allow CIDR{secrets}")

    def refuses_peer(self, host: str) -> str | None:
        if self.allow and not any(parse_address(host) in network for network in self.allow):
            return "its address is not in --allow"
        return None

    def refuses_request(self, path: str, headers: Mapping[str, str]) -> str | None:
        """Check a WebSocket upgrade. Header names are in lower case."""
        if self.genesys and "x-api-key" in headers:
            if reason := self.genesys.refuses(headers, self._addresses(path, headers)):
                return reason
        elif self.has_secret:
            if not (self._has_token(path, headers) or self._is_signed(path, headers)):
                if self.twilio_token and "x-twilio-signature" in headers:
                    return (
                        f"Twilio's signature does not match: check --public-url, {TWILIO_VARIABLE}"
                    )
                return "it has no valid token or signature"
        elif any(name in PROXY_HEADERS or name.startswith("x-forwarded-") for name in headers):
            return f"it came through a proxy, which needs {_SECRETS}"
        if "origin" in headers and not self._is_own_origin(headers):
            return "it comes from a web page of another origin"
        return None

    def _has_token(self, path: str, headers: Mapping[str, str]) -> bool:
        scheme, _, credential = headers.get("authorization", "").partition(" ")
        offered = [text.encode() for text in parse_qs(urlsplit(path).query).get("token", [])]
        offered.append(headers.get("x-api-key", "").encode())
        if scheme.lower() == "basic":
            offered.append(base64.b64decode(credential).partition(b":")[2])
        elif scheme.lower() == "bearer":
            offered.append(credential.strip().encode())
        token = (self.token or "").encode()
        return bool(token) and any(hmac.compare_digest(token, offer) for offer in offered)

    def _addresses(self, path: str, headers: Mapping[str, str]) -> list[tuple[str, str]]:
        """The hosts and paths that a sender may have dialled. A proxy may change both."""
        public, (_, mark, query) = urlsplit(self.public_url or ""), path.partition("?")
        own = headers.get("host", ""), path
        return [own, (public.netloc or own[0], public.path + mark + query if public.path else path)]

    def _is_signed(self, path: str, headers: Mapping[str, str]) -> bool:
        if not self.twilio_token:
            return False
        public = (self.public_url or f"wss://{headers.get('host', '')}").rstrip("/")
        url = public if urlsplit(public).path else public + path.rstrip("/")
        offered = headers.get("x-twilio-signature", "").encode()
        return any(
            hmac.compare_digest(twilio_signature(self.twilio_token, signed), offered)
            for signed in (url, url + "/")
        )

    def _is_own_origin(self, headers: Mapping[str, str]) -> bool:
        """FreeSWITCH sends the host that it dialled as its origin, with or without the port."""
        origin = urlsplit("//" + headers["origin"].rpartition("://")[2])
        host = urlsplit("//" + headers.get("host", ""))
        if self.has_secret:
            return origin.hostname in (host.hostname, urlsplit(self.public_url or "//-").hostname)
        if _is_browser(headers):  # a page can point its own DNS name at this machine
            return origin.netloc == host.netloc and is_literal(host.hostname or "")
        ports = {origin.port, host.port} - {None}
        return origin.hostname == host.hostname and len(ports) < 2


def twilio_signature(token: str, url: str) -> bytes:
    return base64.b64encode(hmac.digest(token.encode(), url.encode(), hashlib.sha1))


def parse_networks(texts: list[str], option: str = "--allow") -> tuple[Network, ...]:
    try:
        parts = [part for text in texts for part in text.replace(",", " ").split()]
        return tuple(ipaddress.ip_network(part, strict=False) for part in parts)
    except ValueError as error:
        raise SourceError(f"{option} takes networks such as 192.0.2.0/24: {error}") from None


def parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def _is_browser(headers: Mapping[str, str]) -> bool:
    """A page cannot change or remove the headers of a WebSocket request."""
    return headers.get("user-agent", "").startswith("Mozilla") or any(
        name == "accept-language" or name.startswith("sec-fetch-") for name in headers
    )


def is_literal(host: str) -> bool:
    """Whether it is a name that no stranger's DNS can point at this machine."""
    try:
        parse_address(host)
    except ValueError:
        return host == "localhost"
    return True
