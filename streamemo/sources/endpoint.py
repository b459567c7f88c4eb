"""Addresses to listen on."""

import contextlib
import errno
import re
import socket
import sys
from dataclasses import dataclass
from typing import Any

from streamemo.errors import SourceError
from streamemo.sources.access import parse_address

Address = tuple[Any, ...]  # host and port, then more for IPv6

MOST_PORTS = 20_001
SPARE_FILES = 12
_PATTERN = re.compile(r"(?:(\[[^\]]+\]|[^:]*):)?(\d{1,5})(?:-(\d{1,5}))?", re.ASCII)


@dataclass(frozen=True)
class Endpoint:
    family: socket.AddressFamily
    host: str  # numeric
    ports: range

    @staticmethod
    def parse(text: str) -> Endpoint:
        """`HOST:PORT` or `HOST:PORT-PORT`. With no host, loopback."""
        match = _PATTERN.fullmatch(text)
        ports = range(int(match[2]), int(match[3] or match[2]) + 1) if match else range(0)
        if not match or not ports or ports[-1] > 65535:
            raise SourceError(f"{text!r} is not an address: write HOST:PORT, :PORT or [::1]:PORT")
        if len(ports) > MOST_PORTS:
            raise SourceError(f"{text} is more than {MOST_PORTS:,} ports: narrow the range")
        host = (match[1] or "127.0.0.1").strip("[]")
        try:
            family, *_, address = min(socket.getaddrinfo(host, None, type=socket.SOCK_DGRAM))
        except (OSError, UnicodeError) as error:
            raise SourceError(f"cannot find the host {host!r}: {error}") from error
        return Endpoint(family, str(address[0]), ports)

    def bind(self, port: int, kind: socket.SocketKind) -> socket.socket:
        try:
            return self.try_bind(port, kind)
        except OSError as error:
            fix = {
                errno.EADDRINUSE: "; choose another port, or stop the program that has it",
                errno.EADDRNOTAVAIL: "; name one of this machine's own addresses",
                errno.EMFILE: "; raise the limit (ulimit -n), or narrow the range",
            }.get(error.errno or 0, "")
            where = host_port(self.host, port)
            raise SourceError(f"cannot listen on {where}: {error.strerror}{fix}") from error

    def try_bind(self, port: int, kind: socket.SocketKind) -> socket.socket:
        """Raises OSError."""
        with contextlib.ExitStack() as on_failure:
            bound = on_failure.enter_context(socket.socket(self.family, kind))
            if kind == socket.SOCK_STREAM and sys.platform != "win32":
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind((self.host, port))
            if kind == socket.SOCK_STREAM:
                bound.listen(socket.SOMAXCONN)
            bound.setblocking(False)
            on_failure.pop_all()
        return bound


def parse_port_range(text: str) -> range:
    """The value of `--rtp-ports`. RTP takes an even port, and its RTCP the next."""
    match = re.fullmatch(r"\s*(\d{1,5})\s*[-:]\s*(\d{1,5})\s*", text, re.ASCII)
    ports = range(int(match[1]), int(match[2]) + 1) if match else range(0)
    if len(ports) < 4 + ports.start % 2 or not 0 < ports[0] < ports[-1] <= 65535:
        raise SourceError(f"--rtp-ports takes two or more pairs, as in 22000-22999, not {text!r}")
    return ports


def parse_host(text: str) -> str:
    """As a number."""
    return Endpoint.parse(f"[{text.strip('[]')}]:0").host


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def reach_advice(source: str, host: str, protocols: str) -> list[str]:
    """For a server that nothing has reached."""
    if parse_address(host).is_loopback:
        scheme = source.partition(":")[0]
        return [
            f"Check that the sender is aimed at {source}, over {protocols}.",
            "Only this machine can reach that. For a sender on another, listen on "
            f"{scheme}://0.0.0.0:PORT, and add --allow with its address.",
        ]
    return [
        f"Check that the sender is aimed at {source}, and that firewalls let {protocols} through.",
        "`tcpdump -ni any port PORT` shows whether anything reaches this machine.",
    ]


def has_spare_files(any_socket: socket.socket) -> bool:
    """Whether the log, the webhook and the health check could still open what they need."""
    with contextlib.ExitStack() as stack:
        try:
            for _ in range(SPARE_FILES):
                stack.enter_context(any_socket.dup())
        except OSError:
            return False
    return True


def allow_many_sockets() -> None:
    """The usual limit of 1,024 open files, or 256 on macOS, is below a call centre's needs."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if sys.platform == "darwin" else 65_536
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard % 2**63), hard))
