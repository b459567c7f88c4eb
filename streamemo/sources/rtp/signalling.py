"""Learn each flow's call, role and payload types from the SIP and SDP in a capture. No I/O."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from streamemo.events import MIXED
from streamemo.sources.options import UNKNOWN, FeedOptions, role_of_side
from streamemo.sources.rtp.datagrams import Address
from streamemo.sources.rtp.flow_description import Dialog, FlowDescription
from streamemo.sources.rtp.payloads import STATIC_PAYLOADS
from streamemo.sources.rtp.sip import (
    AudioLine,
    Message,
    Reassembler,
    parse_audio_lines,
    parse_message,
)

SET_UP_S = 60.0  # a first INVITE this long after another with its Call-ID begins another call
DIALLED, ANSWERED = 0, 1  # their places in `--roles`
MOST_ON_A_PORT = 32  # of the calls that have used it, those that NAT is looked for among
_SIDE_LABELS = {"caller": 0, "inbound": 0, "callee": 1, "outbound": 1}
_WITH_OFFERS = ("INVITE", "ACK", "PRACK", "UPDATE")


@dataclass(frozen=True)
class _Description:
    line: AudioLine
    order: int  # later ones supersede earlier ones
    signaller: str  # the host that sent it. Behind NAT, that is where the audio is
    call: str | None = None
    dialog: Dialog | None = None
    author: int | None = None  # DIALLED or ANSWERED
    place: int = 0  # among the audio lines of its SDP

    @property
    def is_current(self) -> bool:
        return not (self.dialog and self.dialog.has_ended)


class Signalling:
    """`paths` gives the sender and destination of every flow in the capture."""

    def __init__(
        self, options: FeedOptions, paths: Callable[[], set[tuple[Address, Address]]]
    ) -> None:
        self.saw_sip = False
        self._options, self._paths = options, paths
        self._host_ends = cache(lambda: [{path[end][0] for path in paths()} for end in (0, 1)])
        self._reassembler = Reassembler()
        self._dialogs: dict[str, Dialog] = {}
        self._by_port: defaultdict[int, dict[str, _Description]] = defaultdict(dict)  # then by host
        self._order = itertools.count()

    def read(
        self, data: bytes, sender: Address, destination: Address, sequence: int | None, now_s: float
    ) -> set[int]:
        """Take any UDP or TCP payload. Returns the ports whose audio it describes."""
        if sequence is not None:
            messages = list(self._reassembler.feed((sender, destination), sequence, data))
        else:
            messages = [data] if b"SIP/2.0" in data[:500] or b"\nm=audio " in data else []
        texts = (message.decode(errors="replace") for message in messages)
        return {port for text in texts for port in self._learn(text, sender[0], now_s)}

    def describe(self, sender: Address, destination: Address) -> FlowDescription:
        sent, received = self._find(sender, destination)
        known = received or sent
        payloads = STATIC_PAYLOADS.copy()
        for description in filter(None, (sent, received)):
            payloads |= description.line.payloads
        side = _side(sent, received)
        return FlowDescription(
            payloads | dict(self._options.payloads),
            known.call if known else None,
            self._roles(side, known.dialog if known else None, sender, destination),
            bool(known and known.line.encrypted),
            known.dialog if known else None,
            side,
            known.dialog.parties if known and known.dialog else {},
        )

    def _learn(self, text: str, signaller: str, now_s: float) -> list[int]:
        message, lines = parse_message(text), parse_audio_lines(text)
        call = dialog = author = None
        if message:
            self.saw_sip = True
            if message.method == "BYE" and not message.status and message.call in self._dialogs:
                self._dialogs[message.call].has_ended = True
            if message.method not in _WITH_OFFERS or (message.status or 0) >= 300:
                return []
            dialog = self._dialog(message, now_s)
            call = message.call + f"#{dialog.number}" * (dialog.number > 1)
            author = _author(message, dialog)
            labels = [line.label for line in lines]
            dialog.is_recording |= message.is_recording
            dialog.n_lines = sum(bool(line.port) for line in lines) or dialog.n_lines
            if any(labels) or len(labels) > len(dialog.labels):
                dialog.labels = labels
        for place, line in enumerate(lines):
            earlier = self._by_port[line.port].get(line.host)
            # A gateway's controller repeats SDP in H.248 or MGCP, which name no call.
            if message or not (earlier and earlier.dialog and earlier.is_current):
                self._by_port[line.port].pop(line.host, None)  # so that the latest come last
                self._by_port[line.port][line.host] = _Description(
                    line, next(self._order), signaller, call, dialog, author, place
                )
        return [line.port for line in lines]

    def _dialog(self, message: Message, now_s: float) -> Dialog:
        dialog = self._dialogs.get(message.call)
        is_first = message.method == "INVITE" and not message.status and message.to_tag is None
        if dialog is None or (is_first and (dialog.has_ended or now_s - dialog.began_s > SET_UP_S)):
            dialog = Dialog(now_s, number=dialog.number + 1 if dialog else 1)
            self._dialogs[message.call] = dialog
        # Either side may send a later INVITE, but only the first is answered with ringing.
        is_ringing = message.method == "INVITE" and 180 <= (message.status or 0) <= 183
        if is_first or (is_ringing and not dialog.diallers):
            dialog.diallers.add(message.from_tag)
            if not message.is_recording:  # SIPREC's parties are the recorder and its client
                dialog.parties = dialog.parties or message.parties
        return dialog

    def _find(self, sender: Address, destination: Address) -> tuple[_Description | None, ...]:
        """What SDP says of each end. If they disagree about the call, the later one is right."""
        exact = (self._by_port.get(port, {}).get(host) for host, port in (sender, destination))
        sent, received = (found if found and found.is_current else None for found in exact)
        if sent and received and sent.dialog is not received.dialog:
            later = max(sent, received, key=lambda found: (found.dialog is not None, found.order))
            return (sent, None) if later is sent else (None, received)
        if sent or received:
            return sent, received
        # NAT has changed both addresses. Go by the ports, if they point to just one call.
        ends = [self._latest(port) for _, port in (sender, destination)]
        pairs = itertools.product(*ends)
        matches: list[tuple[_Description | None, _Description | None]]
        matches = [(a, b) for a, b in pairs if a.dialog and a.dialog is b.dialog and a is not b]
        if len(matches) != 1:
            matches = [(a, None) for a in ends[0] if a.signaller == sender[0]]
            matches += [(None, b) for b in ends[1] if b.signaller == destination[0]]
        meanings = {((a or b).dialog, _side(a, b)) for a, b in matches}  # type: ignore[union-attr]
        return matches[0] if len(meanings) == 1 else (None, None)

    def _latest(self, port: int) -> list[_Description]:
        found = itertools.islice(reversed(self._by_port.get(port, {}).values()), MOST_ON_A_PORT)
        return [description for description in found if description.is_current]

    def _roles(
        self, side: int | None, dialog: Dialog | None, sender: Address, destination: Address
    ) -> tuple[str, ...]:
        roles = self._options.roles
        if not roles or roles == (MIXED,):
            return roles
        if side is not None:
            return role_of_side(roles, side)
        if len(set(roles)) > 1:
            return roles  # they may be its channels
        # One role names a flow only if the call has no other.
        paths, hosts = self._paths(), self._host_ends()
        is_answered = sender[0] != destination[0] and (
            destination[0] in hosts[0] or sender[0] in hosts[1]
        )
        has_other = (dialog and dialog.n_lines > 1) or (destination, sender) in paths or is_answered
        return (UNKNOWN,) if has_other else roles


def _author(message: Message, dialog: Dialog) -> int | None:
    """The side that wrote this message, if the capture shows who dialled."""
    if not dialog.diallers:
        return None
    dialler_asked = message.from_tag in dialog.diallers
    return DIALLED if dialler_asked == (message.status is None) else ANSWERED


def _side(sent: _Description | None, received: _Description | None) -> int | None:
    """Whose voice goes from the one end to the other."""
    known = received or sent
    if known is None or known.dialog is None:
        return None
    if known.dialog.is_recording or known.dialog.n_lines > 1:
        return _side_by_label(known.dialog.labels, known.place)
    sides = {sent.author} if sent else set()
    sides |= {None if received.author is None else 1 - received.author} if received else set()
    sides.discard(None)
    return sides.pop() if len(sides) == 1 else None


def _side_by_label(labels: list[str | None], place: int) -> int | None:
    """Numbers go in their order, and a few words speak for themselves."""
    names = [(label or "").lower() for label in labels]
    if len(set(names)) < max(len(names), 2) or place >= len(names):
        return None
    if all(name.isdecimal() for name in names):
        return sorted(names, key=lambda name: (len(name), name)).index(names[place])
    return _SIDE_LABELS.get(names[place])
