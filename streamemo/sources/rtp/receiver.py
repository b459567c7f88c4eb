"""Sort datagrams into flows: one for each sender, destination and SSRC."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable

from streamemo.events import AGENT, LONGEST_HOLD_S, EndReason, NoticeKind
from streamemo.sources.channel_streams import ROLES_UNKNOWN, drain
from streamemo.sources.endpoint import Address, host_port
from streamemo.sources.frames import NO_STREAM, Frame, Note
from streamemo.sources.options import UNKNOWN, UNNAMED, FeedOptions
from streamemo.sources.rtp.flow import Flow
from streamemo.sources.rtp.flow_description import Dialog, FlowDescription
from streamemo.sources.rtp.packet import is_side_traffic, parse_goodbyes, parse_rtp

_Key = tuple[Address, Address, bytes]  # the last is the SSRC

MOST_FLOWS = 50_000
STRAY_S = 2.0  # how long packets that are not yet a flow are remembered
SWEEP_S, HELD_SWEEP_S = 0.25, 30.0
JUNK_DATAGRAMS, JUNK_S = 5, 30.0  # so many from one host within this time get a notice


class Receiver:
    """Its owner calls `tick` often, on the same clock as `receive`.

    If it `expects_rtp`, as a server does, other datagrams get a notice.
    """

    def __init__(
        self,
        source: str,
        options: FeedOptions,
        describe: Callable[[Address, Address], FlowDescription],
        *,
        prefix: str = "",
        patience_s: float | None = None,
        expects_rtp: bool = False,
    ) -> None:
        self.frames: list[Frame] = []
        self._source, self._options, self._describe = source, options, describe
        self._prefix, self._patience_s, self._expects_rtp = prefix, patience_s, expects_rtp
        self._flows: dict[_Key, Flow] = {}
        self._held: dict[_Key, Flow] = {}  # silent in mid-call, and set aside to keep sweeps short
        self._waiting: dict[Flow, None] = {}  # ordered, so that a capture always reads the same
        self._running: dict[Flow, None] = {}  # these have audio that is not yet in `frames`
        self._by_port: defaultdict[int, dict[_Key, None]] = defaultdict(dict)  # at either end
        self._legs: dict[_Key, Hashable] = {}  # of the flows that have opened
        self._latest: dict[Hashable, _Key] = {}  # by leg
        self._junk: Counter[str] = Counter()
        self._swept_s = self._held_swept_s = self._junk_since_s = 0.0

    def receive(self, data: bytes, sender: Address, destination: Address, now_s: float) -> None:
        key = sender, destination, data[8:12]
        if (flow := self._flows.get(key)) and flow.continues_with(data, now_s):
            self._running[flow] = None
            return
        packet = parse_rtp(data, now_s)
        if packet is None:
            if leaving := parse_goodbyes(data):
                self._close(
                    EndReason.BYE,
                    lambda key, f: (
                        int.from_bytes(key[2]) in leaving
                        and key[0][0] == sender[0]
                        and not f.media.is_up
                    ),
                )
            elif not is_side_traffic(data):
                self._count_junk(sender[0])
            return
        if flow := flow or self._wake(key, now_s) or self._admit(key):
            flow.receive(packet)
            if flow.reorderer.waiting:
                self._waiting[flow] = None

    def take_frames(self) -> list[Frame]:
        """The less often it is called, the fewer and larger they are."""
        for flow in self._running:
            flow.pass_run()
        self._running.clear()
        return drain(self.frames)

    def tick(self, now_s: float) -> None:
        for flow in list(self._waiting):
            flow.reorderer.expire(now_s)
        self._waiting = {flow: None for flow in self._waiting if flow.reorderer.waiting}
        if abs(now_s - self._swept_s) >= SWEEP_S:
            self._swept_s = now_s
            if abs(now_s - self._held_swept_s) >= HELD_SWEEP_S:
                self._held_swept_s = now_s
                self._recall_held()
            self._close(EndReason.IDLE, lambda _, flow: self._is_idle(flow, now_s))
            for key, flow in list(self._flows.items()):
                if flow.media.is_up and now_s - flow.last_packet_s > STRAY_S:
                    self._held[key] = self._flows.pop(key)
        if now_s - self._junk_since_s > JUNK_S:
            self._junk, self._junk_since_s = Counter(), now_s

    def discount_stall(self, stalled_s: float, now_s: float) -> None:
        for flow in self._flows.values():
            flow.discount_stall(stalled_s, now_s)

    def redescribe(self, ports: set[int], now_s: float) -> None:
        """Take up new signalling for the flows that are already running."""
        for key in self._recall(ports):
            self._redescribe(key, now_s)

    def end_dialog(self, dialog: Dialog, ports: list[int], reason: EndReason) -> None:
        """End its flows that come to these ports."""
        flows = {key: self._flows[key] for key in self._recall(ports)}
        flows = {
            key: flow
            for key, flow in flows.items()
            if flow.media.dialog is dialog and key[1][1] in ports
        }
        for flow in flows.values():  # one that is only now opening may go on from another
            flow.reorderer.flush()
        for key in [key for key in flows if key in self._flows]:
            self._end(key, reason)

    def end_path(self, sender: Address, destination: Address, reason: EndReason) -> None:
        for key in self._recall([destination[1]]):
            if key[:2] == (sender, destination) and key in self._flows:
                self._end(key, reason)

    def note_on_each_call(self, kind: NoticeKind, message: str) -> bool:
        """On the caller's flow if there is one. Returns whether any flow was open."""
        self._recall_held()
        for flow in self._flows.values():
            flow.pass_run()
        flows = sorted(
            self._flows.values(), key=lambda f: f.media.roles not in ((AGENT,), (UNNAMED,))
        )
        calls = {flow.media.call: flow.tracks for flow in flows if flow.tracks}
        for tracks in calls.values():
            tracks.note(kind, message)
        return bool(calls)

    def close(self, reason: EndReason) -> None:
        self._recall_held()
        self._close(reason, lambda *_: True)

    def _recall_held(self) -> None:
        self._flows, self._held = self._held | self._flows, {}

    def _recall(self, ports: Iterable[int]) -> list[_Key]:
        """The flows that have one of these ports."""
        keys = list({key: None for port in ports for key in self._by_port.get(port, ())})
        self._flows.update((key, self._held.pop(key)) for key in keys if key in self._held)
        return keys

    def _wake(self, key: _Key, now_s: float) -> Flow | None:
        if key in self._held:
            self._flows[key] = self._held.pop(key)
            self._redescribe(key, now_s)
        return self._flows.get(key)

    def _redescribe(self, key: _Key, now_s: float) -> None:
        if flow := self._flows.get(key):
            flow.end_run()
            old, new = flow.media, self._describe(*key[:2])
            has_stopped = old.has_ended or now_s - flow.last_packet_s > STRAY_S
            if old.dialog and old.dialog is not new.dialog and has_stopped:
                if new.dialog:  # another call has its port
                    self._end(key, EndReason.HANGUP)
            elif old.has_ended and not new.dialog:  # its last packets are still its call's
                return
            elif flow.tracks and old.is_other_voice(new):
                self._end(key, EndReason.ROLE_CHANGED)
            else:
                flow.media = new
                if flow.tracks and old.parameters != new.parameters:
                    flow.tracks.retag(new.parameters)

    def _admit(self, key: _Key) -> Flow | None:
        sender, destination, ssrc = key
        if self._refuse(sender[0]):
            return None
        if len(self._flows) >= MOST_FLOWS:
            self._note(
                NoticeKind.STREAM_LIMIT, f"more than {MOST_FLOWS:,} RTP flows; ignoring new ones"
            )
            return None
        name = f"{self._prefix}{host_port(*sender[:2])}>{destination[1]}/{ssrc.hex()}"
        media = self._describe(sender, destination)
        earlier_key = self._latest.get(_leg(key, media), key)
        earlier = self._flows.get(earlier_key) or self._held.get(earlier_key)
        n_earlier_packets = earlier.n_packets if earlier else 0

        def opening() -> Flow | None:
            """A side of a call that changes its SSRC or its port goes on as the same stream."""
            self._note_two_sides(key, flow.media)
            leg = self._legs.setdefault(key, _leg(key, flow.media))
            self._latest[leg] = key
            if not (media.call and earlier and earlier.tracks and earlier_key in self._legs):
                return None
            if earlier.n_packets - n_earlier_packets > flow.n_packets // 4:
                return None  # both are sending, so they are two streams
            if earlier.media.is_other_voice(flow.media):
                return None
            self._forget(earlier_key)
            return earlier

        names = name, self._source, host_port(*sender[:2])
        flow = self._flows[key] = Flow(self.frames, *names, media, self._patience_s, opening)
        for _, port, *_ in (sender, destination):
            self._by_port[port][key] = None
        return flow

    def _note_two_sides(self, key: _Key, media: FlowDescription) -> None:
        """With a call id, the runner sees this for itself."""
        has_role = len(media.roles) == 1 and media.roles != (UNKNOWN,)
        is_second = (key[1], key[0]) in self._latest and key[:2] not in self._latest
        if is_second and not (media.call or has_role):
            ends = " and ".join(host_port(*address[:2]) for address in key[:2])
            self._note(NoticeKind.ROLES_UNKNOWN, f"{self._source}: between {ends}, {ROLES_UNKNOWN}")

    def _is_idle(self, flow: Flow, now_s: float) -> bool:
        quiet_s = now_s - flow.last_packet_s
        if quiet_s > SWEEP_S:
            flow.release_held()
        if not flow.tracks or flow.media.has_ended:
            return quiet_s > STRAY_S
        return quiet_s > (LONGEST_HOLD_S if flow.media.is_up else self._options.idle_s)

    def _close(self, reason: EndReason, matches: Callable[[_Key, Flow], bool]) -> None:
        for key, flow in list(self._flows.items()):
            if matches(key, flow) and key in self._flows:
                self._end(key, reason)

    def _end(self, key: _Key, reason: EndReason) -> None:
        flow = self._flows[key]
        if reason == EndReason.IDLE and flow.media.has_ended:
            reason = EndReason.HANGUP
        flow.close(reason, LONGEST_HOLD_S if reason == EndReason.IDLE else 0.0)
        self._forget(key)
        if flow.n_packets == 1:  # raw audio often passes for RTP, with a new SSRC each time
            self._count_junk(key[0][0])

    def _forget(self, key: _Key) -> None:
        self._waiting.pop((self._flows if key in self._flows else self._held).pop(key), None)
        if self._latest.get(leg := self._legs.pop(key, None)) == key:
            del self._latest[leg]
        for port in {key[0][1], key[1][1]}:
            del self._by_port[port][key]
            if not self._by_port[port]:
                del self._by_port[port]

    def _count_junk(self, host: str) -> None:
        if self._expects_rtp and len(self._junk) < MOST_FLOWS:
            self._junk[host] += 1
            if self._junk[host] == JUNK_DATAGRAMS and not self._refuse(host):
                problem = "it is not analysed. This port takes RTP only, not raw audio or SIP"
                self._note(
                    NoticeKind.UNKNOWN_FORMAT,
                    f"UDP from {host} to {self._source} is not RTP, so {problem}",
                )

    def _refuse(self, host: str) -> bool:
        """Whether the host is not allowed to send. If so, a notice says why."""
        if reason := self._options.access.refuses_peer(host):
            self._note(NoticeKind.REFUSED, f"refused RTP from {host}: {reason}")
        return bool(reason)

    def _note(self, kind: NoticeKind, message: str) -> None:
        self.frames.append(Note(NO_STREAM, kind, message))


def _leg(key: _Key, media: FlowDescription) -> Hashable:
    """One side of a call or, with no call, the path that the flow takes."""
    if media.call is None:
        return key[:2]
    return media.call, key[1] if media.side is None else media.side
