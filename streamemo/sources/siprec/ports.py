"""Lend out pairs of UDP ports, for RTP and its RTCP."""

import contextlib
import errno
import random
import socket
from collections import deque

from streamemo.errors import SourceError
from streamemo.sources.endpoint import Endpoint, has_spare_files
from streamemo.sources.rtp.sockets import Receive, UdpSockets


class NoPorts(SourceError):
    """It says which limit has been reached."""


class Ports:
    """The pair that has rested longest goes first, since a sender may outlast its call.

    For the same reason a monitor that is restarted begins somewhere new.
    """

    def __init__(self, endpoint: Endpoint, numbers: range, sockets: UdpSockets) -> None:
        self._endpoint, self._sockets = endpoint, sockets
        self._free = deque(number for number in numbers[:-1] if number % 2 == 0)
        self._free.rotate(random.randrange(len(self._free)))
        self._lent: dict[int, list[socket.socket]] = {}

    def open(self, receive: Receive) -> int:
        """Returns the port for RTP."""
        for _ in range(len(self._free)):
            number = self._free[0]
            self._free.rotate(-1)
            if pair := self._bind(number):
                self._lent[self._free.pop()] = pair
                for bound in pair:
                    self._sockets.add(bound, receive)
                return number
        raise NoPorts("every port in --rtp-ports is in use")

    def read(self, number: int, now_s: float) -> None:
        """Now, and not at the next turn."""
        self._sockets.read(self._lent[number][0], now_s)

    def close(self, number: int) -> None:
        for bound in self._lent.pop(number):
            self._sockets.remove(bound)
        self._free.append(number)

    def _bind(self, number: int) -> list[socket.socket]:
        """Nothing, if another program has either port."""
        with contextlib.ExitStack() as on_failure:
            try:
                pair = [
                    on_failure.enter_context(self._endpoint.try_bind(port, socket.SOCK_DGRAM))
                    for port in (number, number + 1)
                ]
                if has_spare_files(pair[0]):
                    on_failure.pop_all()
                    return pair
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENFILE):
                    return []
        raise NoPorts("it is at the open-file limit: raise that (ulimit -n)")
