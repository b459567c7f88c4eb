"""Put one flow's packets in order, drop duplicates and count the missing."""

from collections.abc import Callable

from streamemo.sources.rtp.packet import Packet

WAIT_S = 0.15  # for a missing packet, before it counts as lost
MOST_WAITING = 100
OPENING_PACKETS = 3  # fewer are strays, not a flow
# Further off than this, the sender has restarted its numbering (RFC 3550, appendix A.1).
MOST_AHEAD, MOST_BEHIND = 3000, 100
OLDEST_TICKS = 500_000  # a packet that is merely late has a timestamp a little way back


def distance(later: int, earlier: int, bits: int) -> int:
    """The signed difference of two counters that wrap."""
    half = 1 << bits - 1
    return (later - earlier + half) % (2 * half) - half


class Reorderer:
    """Calls `deliver(packet, n_missing_before_it)` in sequence.

    That count is by sequence numbers alone, and so is far too high where a sender has renumbered.
    """

    def __init__(self, deliver: Callable[[Packet, int], None]) -> None:
        self.waiting: dict[int, Packet] = {}
        self._deliver = deliver
        self._expected = -1  # no packet has been delivered yet
        self._stray: Packet | None = None
        self._last: Packet | None = None

    def push(self, packet: Packet) -> None:
        if packet.sequence == self._expected:
            self._release(packet, 0)
            return
        anchor = (
            self._expected if self._expected >= 0 else next(iter(self.waiting), packet.sequence)
        )
        ahead = distance(packet.sequence, anchor, 16)
        if not -MOST_BEHIND <= ahead <= MOST_AHEAD or (ahead < 0 and self._is_new(packet)):
            self._resynchronise(packet)
        elif ahead > 0 or self._expected < 0:
            self.waiting.setdefault(packet.sequence, packet)
            if len(self.waiting) > MOST_WAITING:
                self._skip_to_earliest()

    def is_settled_at(self, packet: Packet) -> bool:
        """Whether it was the last to be delivered, and none waits."""
        return packet is self._last and self._expected >= 0 and not self.waiting

    def go_on_from(self, packet: Packet) -> None:
        """All up to this one have been delivered by another way."""
        self._expected, self._last = packet.sequence + 1 & 0xFFFF, packet

    def expire(self, now_s: float) -> None:
        """Give up on packets that have been waited for long enough."""
        while self._can_release() and now_s - next(iter(self.waiting.values())).arrived_s >= WAIT_S:
            self._skip_to_earliest()

    def flush(self) -> None:
        while self._can_release():
            self._skip_to_earliest()

    def _is_new(self, behind: Packet) -> bool:
        last = self._last
        if last is None or self._expected < 0 or behind.payload_type != last.payload_type:
            return False
        return not -OLDEST_TICKS < distance(behind.timestamp, last.timestamp, 32) <= 0

    def _can_release(self) -> bool:
        return len(self.waiting) >= (1 if self._expected >= 0 else OPENING_PACKETS)

    def _skip_to_earliest(self) -> None:
        anchor = next(iter(self.waiting))
        sequence = min(self.waiting, key=lambda number: distance(number, anchor, 16))
        n_missing = sequence - self._last.sequence - 1 & 0xFFFF if self._last else 0
        self._release(self.waiting.pop(sequence), n_missing)

    def _release(self, packet: Packet | None, n_missing: int) -> None:
        while packet:
            self.go_on_from(packet)
            self._deliver(packet, n_missing)
            packet, n_missing = self.waiting.pop(self._expected, None), 0

    def _resynchronise(self, packet: Packet) -> None:
        stray, self._stray = self._stray, packet
        if stray and distance(packet.sequence, stray.sequence, 16) == 1:
            self.flush()
            self.waiting = {stray.sequence: stray, packet.sequence: packet}
            self._expected, self._stray = -1, None
