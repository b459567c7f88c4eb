"""Let each voice through once, though a mirror sees it on both sides of a phone system. No I/O.

A path is the packets from one address to another. A new one is held back until it is known
whether it is a copy: by its call's signalling, or else by having another's very payloads.
"""

from collections import deque
from dataclasses import dataclass, field

from streamemo.events import AGENT, CALLER, LONGEST_HOLD_S
from streamemo.sources.capture.datagrams import ends_of
from streamemo.sources.capture.dialogs import Leg
from streamemo.sources.capture.signalling import Signalling
from streamemo.sources.endpoint import Address
from streamemo.sources.rtp.flow_description import FlowDescription
from streamemo.sources.rtp.packet import is_side_traffic
from streamemo.sources.rtp.receiver import MOST_FLOWS, STRAY_S, Receiver
from streamemo.sources.rtp.reorder import OPENING_PACKETS

RECENT_PACKETS, MOST_STRAY_PACKETS = 50, 10
TAIL_BYTES = 20  # payloads are compared by their ends, because a relay may change the header
FEWEST_VALUES = 5  # a tail with fewer is silence, which is the same in every call
ENOUGH_TAILS, FEWEST_SHARED = 15, 5
LONGEST_WAIT_S = 30.0  # for a silent path to have some sound
STOPPED_S = 0.5  # a path that is this far behind its copy has stopped

_Packet = tuple[float, bytes]


@dataclass(slots=True, eq=False)
class _Path:
    sender: Address
    destination: Address
    media: FlowDescription
    packets: deque[_Packet]  # all of them while it is held, and then the latest
    is_passed: bool = False
    original: _Path | None = None  # if it is a copy
    tails: set[bytes] = field(default_factory=set)  # while it is held

    @property
    def heard_s(self) -> float:
        return self.packets[-1][0]

    @property
    def role(self) -> str | None:
        return self.media.roles[0] if self.media.roles in ((CALLER,), (AGENT,)) else None


class CopyFilter:
    def __init__(self, signalling: Signalling, receiver: Receiver) -> None:
        self.n_paths = self.n_copies = 0
        self._signalling, self._receiver = signalling, receiver
        self._paths: dict[bytes, _Path] = {}
        # Much that is not RTP begins like it. These are the newer and the older such packets.
        self._strays: tuple[dict[bytes, list[_Packet]], ...] = {}, {}
        self._stale_ports: set[int] = set()
        self._swept_s = 0.0

    def receive(self, key: bytes, data: bytes, now_s: float) -> None:
        path = self._paths.get(key)
        if path and path.is_passed:
            path.packets.append((now_s, data))
            self._receiver.receive(data, path.sender, path.destination, now_s)
        elif is_side_traffic(data):
            self._receiver.receive(data, *ends_of(key), now_s)
        elif path is None:
            self._take_stray(key, data, now_s)
        else:
            self._take_unpassed(path, data, now_s)

    def redescribe(self, ports: set[int], now_s: float) -> None:
        self._stale_ports |= ports
        self._receiver.redescribe(ports, now_s)

    def tick(self, now_s: float) -> None:
        if abs(now_s - self._swept_s) < STRAY_S / 2:
            return
        self._swept_s, self._strays = now_s, ({}, self._strays[0])
        self._refresh()
        for key, path in list(self._paths.items()):
            if (quiet_s := now_s - path.heard_s) > STOPPED_S:
                self._decide(path)
            if quiet_s > (LONGEST_HOLD_S if path.media.is_up else STRAY_S):
                del self._paths[key]

    def flush(self) -> None:
        for path in self._paths.values():
            self._decide(path)

    def ports(self) -> set[int]:
        return {end[1] for p in self._paths.values() for end in (p.sender, p.destination)}

    def _take_stray(self, key: bytes, data: bytes, now_s: float) -> None:
        newer, older = self._strays
        packets = newer.pop(key, None) or older.pop(key, [])
        packets.append((now_s, data))
        numbers = {each[2:4] for _, each in packets if each[8:12] == data[8:12]}  # of its SSRC
        if len(numbers) < OPENING_PACKETS or len(self._paths) >= MOST_FLOWS:
            newer[key] = packets[-MOST_STRAY_PACKETS:]
            return
        ends = ends_of(key)
        path = self._paths[key] = _Path(*ends, self._signalling.describe(*ends), deque(packets))
        self.n_paths += 1
        if not any(_may_be_alike(path, other) for other in self._paths.values()):
            self._pass(path)

    def _take_unpassed(self, path: _Path, data: bytes, now_s: float) -> None:
        path.packets.append((now_s, data))
        if (original := path.original) is None:
            if len(set(data[-TAIL_BYTES:])) >= FEWEST_VALUES:
                path.tails.add(data[-TAIL_BYTES:])
            if len(path.tails) >= ENOUGH_TAILS or now_s - path.packets[0][0] > LONGEST_WAIT_S:
                self._decide(path)
        elif not _stands_for(original, path):
            unheard = [packet for packet in path.packets if packet[0] > original.heard_s]
            path.original, path.packets = None, deque(unheard)

    def _decide(self, path: _Path) -> None:
        if path.is_passed or path.original:
            return
        self._refresh()
        others = [other for other in self._paths.values() if _may_be_alike(path, other)]
        same = (
            o for o in others if o.is_passed and _is_same_voice(path, o) and _stands_for(o, path)
        )
        path.original = next(same, None) or self._find_by_payloads(path, others)
        if path.original:
            self.n_copies += 1
            path.packets, path.tails = deque(path.packets, RECENT_PACKETS), set()
        else:
            self._pass(path)

    def _find_by_payloads(self, path: _Path, others: list[_Path]) -> _Path | None:
        """It also joins the legs that it finds. Music may go to many callers, and shows nothing."""

        def shares_payloads(other: _Path) -> bool:
            is_near = path.heard_s - other.heard_s < STRAY_S
            tails = (data[-TAIL_BYTES:] for _, data in other.packets)
            return is_near and len(path.tails.intersection(tails)) >= FEWEST_SHARED

        way_back = path.destination, path.sender
        if any(
            shares_payloads(p)
            for p in self._paths.values()
            if (p.sender, p.destination) == way_back
        ):
            return None
        before = {o.original or o for o in others if _is_relayed(o, path) and shares_payloads(o)}
        after = {o.original or o for o in others if _is_relayed(path, o) and shares_payloads(o)}
        for other in [found.pop() for found in (before, after) if len(found) == 1]:
            if path.role and other.role and path.role != other.role:
                continue
            legs = path.media.dialog, other.media.dialog
            if isinstance(legs[0], Leg) and isinstance(legs[1], Leg):
                self._signalling.dialogs.join(legs[0], legs[1])
                self.redescribe(legs[0].ports, path.heard_s)
            if other.is_passed and (other.role or not path.role):
                return other
        return None

    def _pass(self, path: _Path) -> None:
        for time_s, data in path.packets:
            self._receiver.receive(data, path.sender, path.destination, time_s)
        path.is_passed, path.packets, path.tails = True, deque(path.packets, RECENT_PACKETS), set()

    def _refresh(self) -> None:
        """Take up new signalling. A later call may have the same addresses."""
        ports, self._stale_ports = self._stale_ports, set()
        for path in self._paths.values() if ports else ():
            if path.sender[1] in ports or path.destination[1] in ports:
                media = self._signalling.describe(path.sender, path.destination)
                if media.dialog and path.media.has_ended:
                    path.is_passed, path.original = False, None
                    path.packets = deque([path.packets[-1]])
                path.media = media if media.dialog else path.media


def _is_relayed(first: _Path, second: _Path) -> bool:
    """Whether the second leaves the host that the first comes to, and does not go back."""
    origin, middle = first.sender[0], first.destination[0]
    return middle == second.sender[0] and origin not in (middle, second.destination[0])


def _is_same_voice(one: _Path, other: _Path) -> bool:
    a, b = one.media, other.media
    if a.call is None or a.call != b.call or one is other:
        return False
    if one.role and a.dialog is not b.dialog:
        return one.role == other.role
    return a.side is not None and (a.side, a.roles) == (b.side, b.roles)


def _may_be_alike(one: _Path, other: _Path) -> bool:
    return _is_relayed(one, other) or _is_relayed(other, one) or _is_same_voice(one, other)


def _stands_for(original: _Path, copy: _Path) -> bool:
    """While a caller's own leg is silent in a hold, the agent's may carry a colleague's voice."""
    if original.heard_s > max(copy.heard_s - STOPPED_S, copy.packets[0][0] + STOPPED_S / 5):
        return True
    is_other_leg = original.media.is_up and original.media.dialog is not copy.media.dialog
    return is_other_leg and (_is_relayed(original, copy) or _is_relayed(copy, original))
