"""Check the API key and the signature (RFC 9421) of a request from Genesys AudioHook."""

import base64
import hmac
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import http_sf

from streamemo.errors import SourceError

KEY_VARIABLE, SECRET_VARIABLE = "GENESYS_API_KEY", "GENESYS_CLIENT_SECRET"
OLDEST_S = 300  # clocks differ. A nonce is remembered for as long as its signature would do
_COVERED = {
    *("@request-target", "@authority", "x-api-key"),
    *(f"audiohook-{name}-id" for name in ("organization", "session", "correlation")),
}


@dataclass(frozen=True)
class GenesysKeys:
    api_key: str = field(repr=False)
    secret: bytes | None = field(default=None, repr=False)
    _nonces: dict[str, float] = field(default_factory=dict, repr=False)  # and when each was used

    @staticmethod
    def of(environment: Mapping[str, str]) -> GenesysKeys | None:
        api_key, secret = environment.get(KEY_VARIABLE), environment.get(SECRET_VARIABLE)
        if secret and not api_key:
            raise SourceError(f"{SECRET_VARIABLE} needs {KEY_VARIABLE} too")
        try:
            decoded = base64.b64decode(secret.strip(), validate=True) if secret else None
        except ValueError:
            raise SourceError(f"{SECRET_VARIABLE} must be base64, as Genesys has it") from None
        return GenesysKeys(api_key.strip(), decoded) if api_key else None

    def refuses(
        self, headers: Mapping[str, str], addresses: Iterable[tuple[str, str]]
    ) -> str | None:
        """`addresses` are the hosts and paths that Genesys may have dialled."""
        offered = headers.get("x-api-key", "").encode(errors="replace")
        if not hmac.compare_digest(offered, self.api_key.encode()):
            return f"its API key is not {KEY_VARIABLE}"
        if self.secret is None:
            return None
        if "signature" not in headers:
            return f"it has no signature: give Genesys the {SECRET_VARIABLE}"
        try:
            return self._refuses_signature(self.secret, headers, addresses)
        except ValueError, TypeError, KeyError, StopIteration:
            return "its signature is malformed"

    def _refuses_signature(
        self, secret: bytes, headers: Mapping[str, str], addresses: Iterable[tuple[str, str]]
    ) -> str | None:
        label, (items, parameters) = next(iter(_parse(headers["signature-input"]).items()))
        names, signature = [name for name, _ in items], _parse(headers["signature"])[label][0]
        if not {"@authority" if name == "host" else name for name in names} >= _COVERED:
            return "its signature does not cover all that Genesys signs"
        last_line = f'"@signature-params": {http_sf.ser([(items, parameters)])}'

        def fits(host: str, path: str) -> bool:
            values = {**headers, "@request-target": path, "@authority": host.lower(), "host": host}
            text = "\n".join([*(f'"{name}": {values[name]}' for name in names), last_line])
            return hmac.compare_digest(hmac.digest(secret, text.encode(), "sha256"), signature)

        if not any(fits(*address) for address in addresses):
            return f"its signature does not match: check {SECRET_VARIABLE} and --public-url"
        now_s, nonce = time.time(), parameters["nonce"]
        if abs(now_s - parameters["created"]) > OLDEST_S or now_s > parameters.get(
            "expires", now_s
        ):
            return "its signature is too old or too new: check this machine's clock"
        while self._nonces and now_s - next(iter(self._nonces.values())) > 2 * OLDEST_S:
            del self._nonces[next(iter(self._nonces))]
        if nonce in self._nonces:
            return "its signature has been used before"
        self._nonces[nonce] = now_s
        return None


def _parse(header: str) -> Any:
    return http_sf.parse(header.encode(), tltype="dictionary")
