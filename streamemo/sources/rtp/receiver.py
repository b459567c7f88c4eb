"""Sort datagrams into flows: one for each sender, destination and SSRC."""

from collections.abc import Callable
from typing import Any

from streamemo.sources.endpoint import host_port
from streamemo.sources.frames import NO_STREAM, Frame, Note
from streamemo.sources.options import FeedOptions
from streamemo.sources.rtp.flow import Flow, Media
from streamemo.sources.rtp.packet import parse_goodbyes, parse_rtp

Address = tuple[Any, ...]  # host and port, then more for IPv6
_Key = tuple[Address, Address, int]

MOST_FLOWS = 50_000
STRAY_S = 2.0  # how long packets that are not yet a flow are remembered
SWEEP_S = 0.25


class Receiver:
    """Appends to `frames`. Its owner calls `tick` often, on the same clock as `receive`."""

    def __init__(
        self,
        source: str,
        options: FeedOptions,
        describe: Callable[[Address, Address], Media],
        *,
        prefix: str = "",
        patience_s: float | None = None,
    ) -> None:
        self.frames: list[Frame] = []
        self._source, self._options, self._describe = source, options, describe
        self._prefix, self._patience_s = prefix, patience_s
        self._flows: dict[_Key, Flow] = {}
        self._waiting: dict[Flow, None] = {}  # ordered, so that a capture always reads the same
        self._swept_s = 0.0

    def receive(self, data: bytes, sender: Address, destination: Address, now_s: float) -> None:
        packet = parse_rtp(data, now_s)
        if packet is None:
            if leaving := parse_goodbyes(data):
                self._close("bye", lambda key, _: key[2] in leaving and key[0][0] == sender[0])
            return
        key = sender, destination, packet.ssrc
        if flow := self._flows.get(key) or self._admit(key):
            flow.last_heard_s = now_s
            flow.reorderer.push(packet)
            if flow.reorderer.waiting:
                self._waiting[flow] = None

    def tick(self, now_s: float) -> None:
        for flow in self._waiting:
            flow.reorderer.expire(now_s)
        self._waiting = {flow: None for flow in self._waiting if flow.reorderer.waiting}
        if abs(now_s - self._swept_s) >= SWEEP_S:
            self._swept_s, idle_s = now_s, self._options.idle_s
            self._close(
                "idle", lambda _, f: now_s - f.last_heard_s > (idle_s if f.tracks else STRAY_S)
            )

    def redescribe(self, addresses: set[Address]) -> None:
        """Take up new signalling for the flows that are already running."""
        for (sender, destination, _), flow in self._flows.items():
            if sender in addresses or destination in addresses:
                flow.media = self._describe(sender, destination)

    def close(self, reason: str) -> None:
        self._close(reason, lambda *_: True)

    def _admit(self, key: _Key) -> Flow | None:
        sender, destination, ssrc = key
        if reason := self._options.access.refuses_peer(sender[0]):
            self.frames.append(
                Note(NO_STREAM, "refused", f"refused RTP from {sender[0]}: {reason}")
            )
            return None
        if len(self._flows) >= MOST_FLOWS:
            message = f"more than {MOST_FLOWS:,} RTP flows; ignoring new ones"
            self.frames.append(Note(NO_STREAM, "stream_limit", message))
            return None
        name = f"{self._prefix}{host_port(*sender[:2])}>{destination[1]}/{ssrc:08x}"
        media = self._describe(sender, destination)
        flow = self._flows[key] = Flow(self.frames, name, self._source, media, self._patience_s)
        return flow

    def _close(self, reason: str, matches: Callable[[_Key, Flow], bool]) -> None:
        for key in [key for key, flow in self._flows.items() if matches(key, flow)]:
            flow = self._flows.pop(key)
            self._waiting.pop(flow, None)
            flow.close(reason)
