"""One stream of a recording: what is accepted of its offer, and which packets are its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from streamemo.events import NoticeKind
from streamemo.sources.access import parse_address
from streamemo.sources.endpoint import Address, host_port
from streamemo.sources.options import FeedOptions
from streamemo.sources.rtp.packet import is_side_traffic
from streamemo.sources.rtp.payloads import COMFORT_NOISE, KEY_PRESS, STATIC_PAYLOADS, Payload
from streamemo.sources.rtp.sockets import Receive
from streamemo.sources.sip.sdp import MediaLine
from streamemo.sources.siprec.srtp import Decrypter, Key, choose_key

MOST_FAILURES = 25  # packets in a row that cannot be decrypted, before a notice
MOST_CHANGES, CONTEST_S = 10, 0.5  # so many, each within this time of the last, show two senders

Tell = Callable[[NoticeKind, str], None]


@dataclass(frozen=True)
class Terms:
    line: MediaLine
    payloads: Mapping[int, Payload]
    formats: list[str]  # all that can be decoded: the sender forks a call, and cannot choose
    key: Key | None


def terms_for(line: MediaLine, options: FeedOptions) -> Terms | None:
    """None for a line that is refused."""
    if not (line.is_audio and line.port and line.protocol.startswith("RTP/")):
        return None
    payloads = STATIC_PAYLOADS | line.payloads | dict(options.payloads)
    known = {str(number): each for number, each in payloads.items() if number < 128}
    offered = {text: known[text] for text in line.formats if text in known}
    formats = [
        text
        for text, each in offered.items()
        if each.format or each.name in (KEY_PRESS, COMFORT_NOISE)
    ]
    key = choose_key(line.attributes) if line.encrypted else None
    if not any(offered[text].format for text in formats) or (line.encrypted and not key):
        return None
    return Terms(line, payloads, formats, key)


class Stream:
    """`receive` takes the packets of its two ports, and passes its RTP on, decrypted."""

    def __init__(self, terms: Terms, options: FeedOptions, pass_on: Receive, tell: Tell) -> None:
        self.port, self.terms = 0, terms
        self.heard_s = 0.0  # by RTP or RTCP
        self.has_had_audio = False
        self._access, self._pass_on, self._tell = options.access, pass_on, tell
        self._decrypt: Decrypter | None = None
        self._sender: Address | None = None  # the last that was let in
        self._is_named = False  # whether that is the one that the offer names
        self._refused: Address | None = None
        self._n_changes, self._changed_s = 0, 0.0  # of its sender
        self._n_failures = 0

    def agree(self, terms: Terms) -> None:
        if _address(terms) != _address(self.terms):
            self._sender, self._is_named = None, False
        if not (terms.key and self._decrypt and self._decrypt.key == terms.key):
            self._decrypt = Decrypter(terms.key) if terms.key else None
        elif self._decrypt:
            self._decrypt.key = terms.key  # its tag may have changed
        self.terms = terms

    def sdp_lines(self, is_offer: bool) -> list[str]:
        line, formats = self.terms.line, self.terms.formats
        prefixes = tuple(f"{name}:{number} " for name in ("rtpmap", "fmtp") for number in formats)
        attributes = [each for each in line.attributes if each.startswith(prefixes)]
        attributes += [f"label:{line.label}"] if line.label else []
        attributes += [self._decrypt.attribute()] if self._decrypt else []
        can_receive = is_offer or line.direction in ("sendonly", "sendrecv")
        attributes += ["recvonly" if can_receive else "inactive"]
        first = f"m=audio {self.port} {line.protocol} {' '.join(formats)}"
        return [first, *(f"a={attribute}" for attribute in attributes)]

    def receive(self, data: bytes, sender: Address, destination: Address, now_s: float) -> None:
        if destination[1] != self.port or is_side_traffic(data):
            if self._sender and sender[0] == self._sender[0]:
                self.heard_s = now_s
            return
        if sender != self._sender and not self._admits(sender, now_s):
            return
        self.heard_s, self.has_had_audio = now_s, True
        is_contested = self._n_changes >= MOST_CHANGES and now_s - self._changed_s < CONTEST_S
        if is_contested and not self._is_named:
            return
        if clear := self._decrypt(data) if self._decrypt else data:
            self._n_failures = 0
            self._pass_on(clear, sender, destination, now_s)
            return
        self._n_failures += 1
        if self._n_failures == MOST_FAILURES:
            problem = "its SRTP does not fit the key in its offer, so it is not analysed"
            self._tell(NoticeKind.ENCRYPTED, problem)

    def _admits(self, sender: Address, now_s: float) -> bool:
        """Any port may send, as it must behind NAT, until the one that the offer names does.

        A sender that has not heard of a restart goes on sending an old call to the same port.
        """
        reason = self._access.refuses_peer(sender[0])
        if self._is_named:
            reason = reason or f"its audio comes from {host_port(*_address(self.terms))}"
        if reason:
            if sender != self._refused:
                self._tell(NoticeKind.REFUSED, f"refused RTP from {sender[0]}: {reason}")
            self._refused = sender
            return False
        self._sender = sender
        self._is_named = (str(parse_address(sender[0])), sender[1]) == _address(self.terms)
        self._n_changes = 1 + self._n_changes * (now_s - self._changed_s < CONTEST_S)
        self._changed_s = now_s
        if self._n_changes == MOST_CHANGES and not self._is_named:
            problem = f"two senders use port {self.port}, so neither is analysed until one stops"
            self._tell(NoticeKind.REFUSED, problem)
        return True


def _address(terms: Terms) -> tuple[str, int]:
    return terms.line.host, terms.line.port
