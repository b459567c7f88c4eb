"""Reach any server of a cluster, with the credentials and TLS settings of the `nats` tool."""

import asyncio
import contextlib
import logging
import os
import re
import ssl
from typing import Any

from streamemo.errors import SinkError, import_extra

STREAM = "STREAMEMO"
EVENTS, HEARTBEATS = "streamemo.events", "streamemo.alive"  # each followed by the run's id
TIMEOUT_S = 3
RETRY_S = 0.5

# nats-py makes asyncio warn whenever a TLS connection closes.
logging.getLogger("asyncio").setLevel(logging.ERROR)

# The credentials run to the last @, since a password may hold any character.
_URL = re.compile(r"(nats|tls)://(?:(.*)@)?(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?/?", re.I)
_VARIABLES = {"user": "USER", "password": "PASSWORD", "token": "TOKEN"}
_VARIABLES |= {"user_credentials": "CREDS", "nkeys_seed": "NKEY"}


class Cluster:
    """The servers in a list of URLs with commas between them, and those that they tell of."""

    def __init__(self, urls: str) -> None:
        listed = re.split(r"\s*,\s*(?=\w+://)", urls.strip())
        self._servers = dict(map(_parse_url, listed))  # each one's options, in the order to try
        self.name = next(iter(self._servers))  # of the server tried last; it has no password
        self.nats = import_extra("nats", "nats", "NATS")
        self.errors = (self.nats.errors.Error, OSError, TimeoutError)

    async def connect(self) -> Any:
        """One try at each server. Callers reconnect themselves, to find their places again."""
        for _ in range(len(self._servers) - 1):
            with contextlib.suppress(*self.errors):
                return await self._connect_next()
        return await self._connect_next()

    async def disconnect(self, client: Any) -> None:
        """The servers that it has heard of by now can be tried next time."""
        options = self._servers[self.name]
        for server in client.discovered_servers:
            self._servers.setdefault(server.geturl(), options)
        with contextlib.suppress(*self.errors):
            await asyncio.wait_for(client.close(), TIMEOUT_S)

    async def _connect_next(self) -> Any:
        self.name = next(iter(self._servers))
        options = self._servers[self.name] = self._servers.pop(self.name)  # last in line now
        failures: list[Exception] = []

        async def remember(error: Exception) -> None:
            failures.append(error)

        try:
            return await self.nats.connect(
                self.name,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=TIMEOUT_S,
                ping_interval=5,
                error_cb=remember,
                **options,
            )
        except self.nats.errors.NoServersError as error:
            raise (failures[-1] if failures else error) from None
        except self.errors:
            raise
        except Exception as error:  # nkeys has errors of its own, for a file that is not a key
            raise self.nats.errors.Error(f"bad credentials, {type(error).__name__}") from error


def explain(error: BaseException) -> str:
    return str(error).removeprefix("nats: ") or type(error).__name__


def _parse_url(url: str) -> tuple[str, dict[str, Any]]:
    """The URL without its credentials, and the client's options. No error quotes any of it."""
    match = _URL.fullmatch(url)
    if not match or not 0 < int(match[4] or 4222) < 65536:
        raise SinkError(
            "a NATS URL is malformed: write nats://HOST:PORT or tls://HOST:PORT, with any "
            "USER:PASSWORD@ before the host, and commas between several"
        )
    scheme, credentials, host = match[1].lower(), match[2], match[3]
    options: dict[str, Any] = {
        option: os.environ.get(f"NATS_{name}") or None for option, name in _VARIABLES.items()
    }
    if credentials and not (options["user"] or options["token"]):
        user, colon, password = credentials.partition(":")
        options |= {"user": user, "password": password} if colon else {"token": user}
    if scheme == "tls" or os.environ.get("NATS_CA"):
        options["tls"] = _tls_context()
    options["tls_hostname"] = host.strip("[]")  # servers tell of each other by address alone
    return f"{scheme}://{host}:{match[4] or 4222}", options


def _tls_context() -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=os.environ.get("NATS_CA") or None)
        if certificate := os.environ.get("NATS_CERT"):
            context.load_cert_chain(certificate, os.environ.get("NATS_KEY"))
    except OSError as error:
        raise SinkError(f"cannot use NATS_CA, NATS_CERT or NATS_KEY: {error}") from error
    return context
