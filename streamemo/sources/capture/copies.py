"""Let each voice through once, though a mirror sees it on both sides of a phone system. No I/O.

A new path is held back until it is known whether it is a copy: by its call's signalling, or else
by having another's very payloads.
"""

from collections import Counter, defaultdict, deque

from streamemo.events import LONGEST_HOLD_S, EndReason
from streamemo.sources.capture.datagrams import ends_of
from streamemo.sources.capture.dialogs import DIALLED, Leg
from streamemo.sources.capture.paths import STOPPED_S, Path, PathIndex, TimedPacket
from streamemo.sources.capture.signalling import Signalling
from streamemo.sources.rtp.packet import is_side_traffic
from streamemo.sources.rtp.receiver import MOST_FLOWS, STRAY_S, Receiver
from streamemo.sources.rtp.reorder import OPENING_PACKETS

RECENT_PACKETS, MOST_STRAY_PACKETS = 50, 10
TAIL_BYTES = 20  # payloads are compared by their ends, because a relay may change the header
FEWEST_VALUES = 5  # a tail with fewer is silence, which is the same in every call
ENOUGH_TAILS, FEWEST_SHARED, MOST_SHARERS = 15, 5, 20
LONGEST_WAIT_S = 30.0  # for a silent path to have some sound


class CopyFilter:
    def __init__(self, signalling: Signalling, receiver: Receiver) -> None:
        self.n_paths = 0
        self.paths: dict[bytes, Path] = {}
        self._signalling, self._receiver, self._index = signalling, receiver, PathIndex()
        # Each of these pairs has what came since the last sweep, and what came before that.
        # Strays begin like RTP, as much other traffic does, but are not yet a path.
        self._strays: tuple[dict[bytes, list[TimedPacket]], ...] = {}, {}
        self._by_tail = defaultdict[bytes, list[Path]](list), defaultdict[bytes, list[Path]](list)
        self._stale_ports: set[int] = set()
        self._swept_s = 0.0

    def receive(self, key: bytes, data: bytes, now_s: float) -> None:
        path = self.paths.get(key)
        if path and path.is_passed:
            self._receiver.receive(data, path.sender, path.destination, now_s)
        elif is_side_traffic(data):
            return self._receiver.receive(data, *ends_of(key), now_s)
        elif path is None:
            return self._take_stray(key, data, now_s)
        path.heard_s = now_s
        if path.is_beside_relay:
            self._by_tail[0][data[-TAIL_BYTES:]].append(path)
        if not path.is_passed:
            self._take_unpassed(path, data, now_s)

    def redescribe(self, ports: set[int], now_s: float) -> None:
        self._stale_ports |= ports
        self._receiver.redescribe(ports, now_s)

    def tick(self, now_s: float) -> None:
        if abs(now_s - self._swept_s) < STRAY_S / 2:
            return
        self._swept_s = now_s
        self._refresh()
        for key, path in list(self.paths.items()):
            if (quiet_s := now_s - path.heard_s) > STOPPED_S:
                self._decide(path)
            if quiet_s > (LONGEST_HOLD_S if path.media.is_up else STRAY_S):
                self._index.remove(self.paths.pop(key))
        self._strays, self._by_tail = ({}, self._strays[0]), (defaultdict(list), self._by_tail[0])

    def flush(self) -> None:
        for path in self.paths.values():
            self._decide(path)

    def _take_stray(self, key: bytes, data: bytes, now_s: float) -> None:
        newer, older = self._strays
        packets = newer.pop(key, None) or older.pop(key, [])
        packets.append((now_s, data))
        is_flow = len(packets) >= OPENING_PACKETS and (
            len({each[2:4] for _, each in packets if each[8:12] == data[8:12]}) >= OPENING_PACKETS
        )
        if not is_flow or len(self.paths) >= MOST_FLOWS:
            newer[key] = packets[-MOST_STRAY_PACKETS:]
            return
        self._refresh()
        ends = ends_of(key)
        path = self.paths[key] = Path(
            *ends, self._signalling.describe(*ends), deque(packets), now_s
        )
        self.n_paths += 1
        self._index.add(path)
        if not (path.is_beside_relay or self._index.with_same_voice(path)):
            self._pass(path)

    def _take_unpassed(self, path: Path, data: bytes, now_s: float) -> None:
        path.packets.append((now_s, data))
        if (original := path.original) is None:
            if len(set(data[-TAIL_BYTES:])) >= FEWEST_VALUES:
                path.tails.add(data[-TAIL_BYTES:])
            if len(path.tails) >= ENOUGH_TAILS or now_s - path.packets[0][0] > LONGEST_WAIT_S:
                self._decide(path)
        elif not original.stands_for(path):
            path.hold([packet for packet in path.packets if packet[0] > original.heard_s])

    def _decide(self, path: Path) -> None:
        if path.is_passed or path.original or path.is_deciding:
            return
        self._refresh()
        path.is_deciding = True
        original = self._original_by_voice(path)
        before, after = (None, None) if original else self._neighbours(path)
        if before:
            self._decide(before)
            self._join(before, path)
        if after:
            self._join(path, after)
        original = original or self._original_by_voice(path) or _original_by_payloads(before, path)
        path.is_deciding = False
        if original:
            path.become_copy(original, RECENT_PACKETS)
            return
        self._pass(path)
        if after and after.is_passed and _original_by_payloads(path, after):
            after.become_copy(path, RECENT_PACKETS)
            self._receiver.end_path(after.sender, after.destination, EndReason.ROLE_CHANGED)

    def _original_by_voice(self, path: Path) -> Path | None:
        passed = (other for other in self._index.with_same_voice(path) if other.is_passed)
        return next((other for other in passed if other.stands_for(path)), None)

    def _neighbours(self, path: Path) -> tuple[Path | None, Path | None]:
        """The one that it relays, and the one that relays it. Music sent to many is neither."""
        n_shared = Counter(
            other
            for tail in path.tails
            for other in {
                each for by_tail in self._by_tail for each in by_tail.get(tail, [])[:MOST_SHARERS]
            }
        )
        alike = [other for other, n in n_shared.items() if n >= FEWEST_SHARED]
        if any((o.sender, o.destination) == (path.destination, path.sender) for o in alike):
            return None, None
        before = [other for other in alike if other.is_relayed_by(path)]
        after = [other for other in alike if path.is_relayed_by(other)]
        return before[0] if len(before) == 1 else None, after[0] if len(after) == 1 else None

    def _join(self, first: Path, second: Path) -> None:
        """Their legs, if one has passed the other on. The dialler's voice then goes that way."""
        side, legs = first.media.side, [first.media.dialog, second.media.dialog]
        earlier, later = legs if side == DIALLED else reversed(legs)
        if side is None or side != second.media.side:
            return
        if isinstance(earlier, Leg) and isinstance(later, Leg) and later.may_go_on_from(earlier):
            self._signalling.dialogs.join(earlier, later)
            self.redescribe(earlier.call.ports, max(first.heard_s, second.heard_s))
            self._refresh()

    def _pass(self, path: Path) -> None:
        for time_s, data in path.packets:
            self._receiver.receive(data, path.sender, path.destination, time_s)
        path.is_passed, path.packets, path.tails = True, deque(), set()

    def _refresh(self) -> None:
        """Take up new signalling. A later call may have the same addresses."""
        ports, self._stale_ports = self._stale_ports, set()
        for path in self._index.with_ports(ports):
            if (media := self._signalling.describe(path.sender, path.destination)).dialog:
                if path.media.has_ended:
                    path.hold([])
                self._index.redescribe(path, media)


def _original_by_payloads(before: Path | None, path: Path) -> Path | None:
    """The path that a voice comes in on knows best whose it is, unless it does not know at all."""
    original = before and (before.original or before)
    knows_less = original and path.role and original.role is None
    return original if original and original.is_passed and not knows_less else None
