"""Learn each flow's call, role and payload types from the SIP and SDP in a capture. No I/O."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from streamemo.errors import SourceError
from streamemo.events import LONGEST_HOLD_S, MIXED
from streamemo.sources.capture.datagrams import TEXT, Datagram, ends_of
from streamemo.sources.capture.dialogs import Dialogs, Leg
from streamemo.sources.capture.reassembly import Reassembler
from streamemo.sources.endpoint import Address
from streamemo.sources.options import UNKNOWN, FeedOptions, role_of_side
from streamemo.sources.rtp.flow_description import Dialog, FlowDescription
from streamemo.sources.rtp.payloads import STATIC_PAYLOADS
from streamemo.sources.sip.message import Message, parse_message
from streamemo.sources.sip.recorded_call import RecordedCall
from streamemo.sources.sip.sdp import MediaLine, parse_media_lines

MOST_ON_A_PORT = 32  # of the calls that have used it, those that NAT is looked for among
_WITH_OFFERS = ("INVITE", "ACK", "PRACK", "UPDATE")

AllPaths = Callable[[], set[tuple[Address, Address]]]


@dataclass(frozen=True)
class _Description:
    line: MediaLine
    order: int  # later ones supersede earlier ones
    time_s: float
    signaller: str  # the host that sent it. Behind NAT, that is where the audio is
    leg: Leg | None = None
    author: int | None = None  # which of the leg's ends
    place: int = 0  # among the audio lines of its SDP

    @property
    def is_current(self) -> bool:
        return not (self.leg and self.leg.has_ended)


class Signalling:
    """`all_paths` gives the ends of every flow, if the capture can be read ahead."""

    def __init__(self, options: FeedOptions, all_paths: AllPaths | None = None) -> None:
        self.n_messages = self.n_invites = 0
        self.dialogs = Dialogs(options)
        self._options, self._all_paths = options, all_paths and cache(all_paths)
        self._host_ends = cache(lambda: [{p[end][0] for p in self._paths()} for end in (0, 1)])
        self._reassembler = Reassembler()
        self._by_port: defaultdict[int, dict[str, _Description]] = defaultdict(dict)  # then by host
        self._order = itertools.count()

    def read(self, datagram: Datagram) -> set[int]:
        """Returns the ports whose audio it may describe anew."""
        now_s, path, sequence, data = datagram
        if sequence != TEXT:
            messages = list(self._reassembler.feed(path, sequence, data))
        else:
            messages = [data] if b"SIP/2.0" in data[:500] or b"\nm=audio " in data else []
        return {port for each in messages for port in self._learn(each, ends_of(path), now_s)}

    def describe(self, sender: Address, destination: Address) -> FlowDescription:
        sent, received = self._find(sender, destination)
        known = received or sent
        payloads = STATIC_PAYLOADS.copy()
        for description in filter(None, (sent, received)):
            payloads |= description.line.payloads
        payloads |= self._options.payloads
        encrypted, leg = bool(known and known.line.encrypted), known.leg if known else None
        if known and leg and leg.recording:
            label = leg.labels[known.place] if known.place < len(leg.labels) else None
            return leg.recording.describe(label, payloads, leg, leg.call.id, encrypted)
        end = _speaking_end(sent, received)
        side = end if leg and leg.diallers else None
        if leg and (by_end := self.dialogs.roles(leg.call)):
            roles: tuple[str, ...] = (UNKNOWN if end is None else by_end[end],)
        else:
            roles = self._roles(side, sender, destination)
        call, tags = (leg.call.id, self.dialogs.tags(leg.call)) if leg else (None, {})
        return FlowDescription(payloads, call, roles, encrypted, leg, side, tags)

    def expire(self, now_s: float, legs: set[Dialog | None], ports_in_use: set[int]) -> None:
        """Forget what is over. `legs` are those whose audio is still followed."""
        self.dialogs.expire(now_s, legs)
        for port, by_host in list(self._by_port.items()):
            for host, found in list(by_host.items()):
                is_stale = now_s - found.time_s > LONGEST_HOLD_S and port not in ports_in_use
                if not found.is_current or (is_stale and not found.leg):
                    del by_host[host]
            if not by_host:
                del self._by_port[port]

    def _learn(self, data: bytes, path: tuple[Address, Address], now_s: float) -> set[int]:
        message = parse_message(data)
        lines = parse_media_lines(data.decode(errors="replace")) if b"m=audio" in data else []
        lines = [line for line in lines if line.is_audio and line.host]
        leg = author = None
        if message and message.call:
            self.n_messages += 1
            self.n_invites += message.method == "INVITE" and not message.status
            if message.method not in _WITH_OFFERS or (message.status or 0) >= 300:
                return self._take_other(message, now_s)
            if message.method == "ACK" and not lines:
                return set()
            leg = self.dialogs.take(message, path, now_s)
            author = leg.author_of(message)
            self._take_recording(leg, message, lines)
            leg.call.ports.update(line.port for line in lines)
        for place, line in enumerate(lines):
            earlier = self._by_port[line.port].get(line.host)
            # A gateway's controller repeats SDP in H.248 or MGCP, which name no call.
            if leg or not (earlier and earlier.leg and earlier.is_current):
                self._by_port[line.port].pop(line.host, None)  # so that the latest come last
                self._by_port[line.port][line.host] = _Description(
                    line, next(self._order), now_s, path[0][0], leg, author, place
                )
        return leg.call.ports if leg else {line.port for line in lines}

    def _take_other(self, message: Message, now_s: float) -> set[int]:
        leg = self.dialogs.find(message)
        if leg and message.method == "BYE" and not message.status:
            leg.has_ended = True
            return leg.call.ports
        if leg and message.method == "INVITE" and not leg.is_answered:
            leg.has_failed, leg.heard_s = True, now_s
        return set()

    def _take_recording(self, leg: Leg, message: Message, lines: list[MediaLine]) -> None:
        labels = [line.label for line in lines]
        if any(labels) or len(labels) > len(leg.labels):
            leg.labels = labels
        leg.n_lines = sum(bool(line.port) for line in lines) or leg.n_lines
        metadata = message.contents()[1] if b"recording" in message.body else None
        # An offer of two lines may only be a choice, which its answer makes.
        if metadata or message.says_siprec or leg.is_siprec:
            leg.is_siprec = True
        elif leg.n_lines < 2:
            leg.recording = None
            return
        leg.recording = leg.recording or RecordedCall(self._options)
        with contextlib.suppress(SourceError):  # it then goes by its labels alone
            leg.recording.update(list(filter(None, leg.labels)) or leg.labels, metadata)

    def _find(self, sender: Address, destination: Address) -> tuple[_Description | None, ...]:
        """What SDP says of each end. If they disagree about the call, the later one is right."""
        exact = (self._by_port.get(port, {}).get(host) for host, port in (sender, destination))
        sent, received = (found if found and found.is_current else None for found in exact)
        if sent and received and sent.leg is not received.leg:
            later = max(sent, received, key=lambda found: (found.leg is not None, found.order))
            return (sent, None) if later is sent else (None, received)
        if sent or received:
            return sent, received
        # NAT has changed both addresses. Go by the ports, if they point to just one call.
        ends = [self._latest(port) for _, port in (sender, destination)]
        pairs = itertools.product(*ends)
        matches: list[tuple[_Description | None, _Description | None]]
        matches = [(a, b) for a, b in pairs if a.leg and a.leg is b.leg and a is not b]
        if len(matches) != 1:
            matches = [(a, None) for a in ends[0] if a.signaller == sender[0]]
            matches += [(None, b) for b in ends[1] if b.signaller == destination[0]]
        meanings = {(k.leg, k.place, _speaking_end(a, b)) for a, b in matches if (k := a or b)}
        return matches[0] if len(meanings) == 1 else (None, None)

    def _latest(self, port: int) -> list[_Description]:
        found = itertools.islice(reversed(self._by_port.get(port, {}).values()), MOST_ON_A_PORT)
        return [description for description in found if description.is_current]

    def _roles(self, side: int | None, sender: Address, destination: Address) -> tuple[str, ...]:
        roles = self._options.roles
        if not roles or roles == (MIXED,):
            return roles or (UNKNOWN,) * bool(self._options.agent_numbers)
        if side is not None:
            return role_of_side(roles, side)
        if len(set(roles)) > 1:
            return roles  # they may be its channels
        # One role names a flow only if the call is known to have no other.
        hosts = self._host_ends()
        is_answered = sender[0] != destination[0] and (
            destination[0] in hosts[0] or sender[0] in hosts[1]
        )
        has_other = (destination, sender) in self._paths() or is_answered
        return (UNKNOWN,) if has_other or not self._all_paths else roles

    def _paths(self) -> set[tuple[Address, Address]]:
        return self._all_paths() if self._all_paths else set()


def _speaking_end(sent: _Description | None, received: _Description | None) -> int | None:
    """Whose voice goes from the one address to the other."""
    ends = {sent.author} if sent else set()
    ends |= {None if received.author is None else 1 - received.author} if received else set()
    ends.discard(None)
    return ends.pop() if len(ends) == 1 else None
