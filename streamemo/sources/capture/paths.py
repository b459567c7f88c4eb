"""The RTP that goes from one address to another, and how such paths are related. No I/O."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from streamemo.events import AGENT, CALLER
from streamemo.sources.endpoint import Address
from streamemo.sources.rtp.flow_description import FlowDescription

STOPPED_S = 0.5  # a path that is this far behind its copy has stopped
OVERLAP_S = 0.1  # for less, one path may only be taking over from another

TimedPacket = tuple[float, bytes]


@dataclass(slots=True, eq=False)
class Path:
    """It is held, passed, or a copy."""

    sender: Address
    destination: Address
    media: FlowDescription
    packets: deque[TimedPacket]  # all of them while it is held, and the latest while it is a copy
    heard_s: float
    is_passed: bool = False
    original: Path | None = None
    tails: set[bytes] = field(default_factory=set)  # of its payloads, while it is held
    is_beside_relay: bool = False  # so it may have the payloads of another
    is_deciding: bool = False

    @property
    def role(self) -> str | None:
        return self.media.roles[0] if self.media.roles in ((CALLER,), (AGENT,)) else None

    def hold(self, packets: Iterable[TimedPacket]) -> None:
        self.is_passed, self.original, self.packets = False, None, deque(packets)

    def become_copy(self, original: Path, n_kept: int) -> None:
        self.is_passed, self.original = False, original
        self.packets, self.tails = deque(self.packets, n_kept), set()

    def is_relayed_by(self, other: Path) -> bool:
        """Whether the other leaves the host that this comes to, and does not go back."""
        origin, middle = self.sender[0], self.destination[0]
        return bool(middle == other.sender[0] and origin not in (middle, other.destination[0]))

    def stands_for(self, copy: Path) -> bool:
        """Once a caller is on hold or has gone, the agent's leg may carry a colleague's voice."""
        first_s = copy.packets[0][0] if copy.packets and not copy.original else 0.0
        if self.heard_s > max(copy.heard_s - STOPPED_S, first_s + OVERLAP_S):
            return True
        if self.media.dialog in (None, copy.media.dialog):
            return False
        return self.is_relayed_by(copy) or (self.media.is_up and copy.is_relayed_by(self))


class PathIndex:
    def __init__(self) -> None:
        self._paths: defaultdict[Hashable, dict[Path, None]] = defaultdict(dict)  # see `_keys`
        self._neighbours: defaultdict[str, Counter[str]] = defaultdict(Counter)  # of each host

    def add(self, path: Path) -> None:
        for key in _keys(path):
            self._paths[key][path] = None
        hosts = path.sender[0], path.destination[0]
        for host, other in (hosts, hosts[::-1]) if hosts[0] != hosts[1] else ():
            was_relay = self.is_relay(host)
            self._neighbours[host][other] += 1
            if self.is_relay(host):
                for each in [path] if was_relay else self._paths["host", host]:
                    each.is_beside_relay = True

    def remove(self, path: Path) -> None:
        for key in _keys(path):
            del self._paths[key][path]
            if not self._paths[key]:
                del self._paths[key]
        hosts = path.sender[0], path.destination[0]
        for host, other in (hosts, hosts[::-1]) if hosts[0] != hosts[1] else ():
            counts = self._neighbours[host]
            counts[other] -= 1
            if not counts[other]:
                del counts[other]
            if not counts:
                del self._neighbours[host]

    def redescribe(self, path: Path, media: FlowDescription) -> None:
        self.remove(path)
        path.media = media
        self.add(path)

    def is_relay(self, host: str) -> bool:
        """It may be one if it has audio with two others."""
        return len(self._neighbours.get(host, ())) > 1

    def with_ports(self, ports: Iterable[int]) -> list[Path]:
        return list({path: None for port in ports for path in self._paths.get(("port", port), ())})

    def with_same_voice(self, path: Path) -> list[Path]:
        """By their signalling."""
        call, side = path.media.call, path.media.side
        others = self._paths["call", call] if call and side is not None else ()
        return [other for other in others if other is not path and other.media.side == side]


def _keys(path: Path) -> set[Hashable]:
    ends = path.sender, path.destination
    return {("call", path.media.call), *(k for h, p in ends for k in (("host", h), ("port", p)))}
