"""Reach the server, with the credentials and TLS settings that the `nats` tool uses."""

import logging
import os
import ssl
from typing import Any
from urllib.parse import urlsplit

from streamemo.errors import SinkError, import_extra

STREAM = "STREAMEMO"
EVENTS, HEARTBEATS = "streamemo.events", "streamemo.alive"  # each followed by the run's id
HEARTBEAT_S = 2.0
TIMEOUT_S = 3
RETRY_S = 0.5

# nats-py makes asyncio warn whenever a TLS connection closes.
logging.getLogger("asyncio").setLevel(logging.ERROR)


class Server:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self.name = f"{parts.scheme}://{parts.hostname}:{parts.port or 4222}"  # no password
        except ValueError as error:
            raise SinkError(f"the NATS URL is malformed: {error}") from None
        if parts.scheme not in ("nats", "tls") or not parts.hostname:
            raise SinkError("a NATS URL is nats://HOST:PORT, or tls://HOST:PORT")
        self.nats = import_extra("nats", "nats", "NATS")
        self.errors = (self.nats.errors.Error, OSError, TimeoutError)
        self._url = url
        variables = {"user": "USER", "password": "PASSWORD", "token": "TOKEN"}
        variables |= {"user_credentials": "CREDS", "nkeys_seed": "NKEY"}
        self._options: dict[str, Any] = {
            option: os.environ.get(f"NATS_{name}") or None for option, name in variables.items()
        }
        if parts.scheme == "tls" or os.environ.get("NATS_CA"):
            self._options["tls"] = _tls_context()

    async def connect(self) -> Any:
        """One try. Callers reconnect themselves, since each must find its place again."""
        failures: list[Exception] = []

        async def remember(error: Exception) -> None:
            failures.append(error)

        try:
            return await self.nats.connect(
                self._url,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=TIMEOUT_S,
                ping_interval=5,
                error_cb=remember,
                **self._options,
            )
        except self.nats.errors.NoServersError as error:
            raise (failures[-1] if failures else error) from None
        except self.errors:
            raise
        except Exception as error:  # nkeys has errors of its own, for a file that is not a key
            raise self.nats.errors.Error(f"bad credentials, {type(error).__name__}") from error


def explain(error: BaseException) -> str:
    return str(error).removeprefix("nats: ") or type(error).__name__


def _tls_context() -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=os.environ.get("NATS_CA") or None)
        if certificate := os.environ.get("NATS_CERT"):
            context.load_cert_chain(certificate, os.environ.get("NATS_KEY"))
    except OSError as error:
        raise SinkError(f"cannot use NATS_CA, NATS_CERT or NATS_KEY: {error}") from error
    return context
