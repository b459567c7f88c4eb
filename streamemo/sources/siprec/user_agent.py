"""Answer SIP requests as a recording server. It never sends a request of its own. No I/O."""

import hmac
import math
import re
import secrets
import traceback
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamemo.errors import describe_failure
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.endpoint import host_port
from streamemo.sources.frames import NO_STREAM, Note
from streamemo.sources.sip.message import Message, parameter, write_reply
from streamemo.sources.sip.sdp import parse_media_lines
from streamemo.sources.siprec.ports import NoPorts
from streamemo.sources.siprec.recording import Media, NotAcceptable, Recording

# RFC 3261's timers: the first and the longest wait to send again, and a transaction's life.
T1_S, T2_S, TRANSACTION_S = 0.5, 4.0, 32.0
SWEEP_S = 0.25
FULL_S = 5.0  # a sender that is told so sends no calls, so only time can show that there is room
MOST_REPLY_BYTES = 32 << 20  # of those that are kept for requests that may be repeated
OK, UNKNOWN_DIALOG, UNAVAILABLE = "200 OK", "481 Call Does Not Exist", "503 Service Unavailable"
_IN_DIALOG = ("INVITE", "UPDATE", "INFO", "BYE")
_EXTENSIONS = {"siprec", "timer", "100rel"}  # the last is met by sending no provisional replies
_ABILITIES = (
    f"Allow: ACK, CANCEL, OPTIONS, {', '.join(_IN_DIALOG)}",
    "Accept: application/sdp, application/rs-metadata+xml, application/rs-metadata",
    "Supported: siprec, timer",
)

_DialogKey = tuple[str, str | None]  # a Call-ID and the sender's tag


@dataclass(frozen=True)
class Peer:
    """Where a request came from, and the way back."""

    host: str
    transport: str  # udp, tcp or tls
    own_host: str  # as the peer reaches it
    own_port: int
    send: Callable[[bytes], None]


class _Answer(NamedTuple):
    status: str
    headers: Sequence[str] = ()
    sdp: str = ""


@dataclass
class _Unacknowledged:
    """A reply to an INVITE, which is sent again until its ACK comes."""

    number: int | None
    peer: Peer
    reply: bytes
    first_s: float
    has_offer: bool  # ours, so that the ACK has the answer
    wait_s: float = T1_S
    due_s: float = T1_S  # after the first


class UserAgent:
    def __init__(self, media: Media) -> None:
        self.is_full, self._turned_away_s = False, 0.0
        self.n_requests: Counter[str] = Counter()  # of the methods that it takes
        self._media, self._secret = media, secrets.token_bytes()
        self._recordings: dict[_DialogKey, Recording] = {}
        self._unacknowledged: dict[_DialogKey, _Unacknowledged] = {}
        self._replies: OrderedDict[int, tuple[float, bytes]] = OrderedDict()
        self._n_reply_bytes, self._swept_s = 0, 0.0

    def receive(self, request: Message, peer: Peer, now_s: float) -> None:
        if request.status or "via" not in request.headers:
            return
        key = request.call, request.tag("from")
        transaction = _transaction(request, request.method)
        if transaction in self._replies:
            peer.send(self._replies[transaction][1])
            return
        try:
            answer = self._answer(request, key, peer, now_s)
        except Exception as error:  # the other calls go on
            self._tell(
                NoticeKind.STREAM_ERROR, peer, describe_failure(error), traceback.format_exc()
            )
            answer = _Answer("500 Server Internal Error")
        if answer is None or request.method == "ACK":
            return
        reply = write_reply(request, answer.status, self._tag(key), answer.headers, answer.sdp)
        peer.send(reply)
        if request.method in _IN_DIALOG:
            self._replies[transaction] = now_s, reply
            self._n_reply_bytes += len(reply)
        if request.method == "INVITE" and answer.status == OK:
            has_offer = request.contents()[0] is None
            self._unacknowledged[key] = _Unacknowledged(
                request.number, peer, reply, now_s, has_offer
            )

    def tick(self, now_s: float) -> None:
        while self._replies:
            sent_s, reply = next(iter(self._replies.values()))
            if now_s - sent_s < TRANSACTION_S and self._n_reply_bytes < MOST_REPLY_BYTES:
                break
            self._replies.popitem(last=False)
            self._n_reply_bytes -= len(reply)
        for key, waiting in list(self._unacknowledged.items()):
            if now_s - waiting.first_s > TRANSACTION_S:  # its audio shows whether it is there
                del self._unacknowledged[key]
            elif now_s - waiting.first_s >= waiting.due_s:
                waiting.peer.send(waiting.reply)
                waiting.wait_s = min(2 * waiting.wait_s, T2_S)
                waiting.due_s = now_s - waiting.first_s + waiting.wait_s
        if now_s - self._swept_s >= SWEEP_S:
            self._swept_s = now_s
            self.is_full &= now_s - self._turned_away_s < FULL_S
            for key, recording in list(self._recordings.items()):
                recording.check(now_s)
                if recording.has_ended:
                    self._forget(key)

    def discount_stall(self, stalled_s: float, now_s: float) -> None:
        for recording in self._recordings.values():
            recording.discount_stall(stalled_s, now_s)

    def close(self, now_s: float) -> None:
        for recording in self._recordings.values():
            recording.end(EndReason.SHUTDOWN, now_s)

    def _answer(
        self, request: Message, key: _DialogKey, peer: Peer, now_s: float
    ) -> _Answer | None:
        method, recording = request.method, self._recordings.get(key)
        if not (request.call and request.address("from")) or request.number is None:
            self._tell(NoticeKind.BAD_MESSAGE, peer, "a request lacks its Call-ID, From or CSeq")
            return _Answer("400 Bad Request")
        if method == "ACK":
            self._acknowledge(request, key, now_s)
            return None
        if method == "CANCEL":
            return self._cancel(request, key, now_s)
        if method not in ("OPTIONS", *_IN_DIALOG):
            return _Answer("405 Method Not Allowed", _ABILITIES)
        self.n_requests[method] += 1
        if unsupported := ", ".join(sorted(request.options("require") - _EXTENSIONS)):
            self._tell(
                NoticeKind.REFUSED, peer, f"refused, because it requires {unsupported[:200]}"
            )
            return _Answer("420 Bad Extension", [f"Unsupported: {unsupported}"])
        if (tag := request.tag("to")) is None:
            if method == "OPTIONS":
                return _Answer(UNAVAILABLE if self.is_full else OK, _ABILITIES)
            if method == "INVITE":
                return self._begin(request, key, peer, now_s)
        if tag != self._tag(key) or recording is None:
            return _Answer(OK if tag == self._tag(key) and method == "BYE" else UNKNOWN_DIALOG)
        if request.number <= recording.number and method != "BYE":
            return _Answer("500 CSeq Out of Order")
        recording.number, recording.signalled_s = request.number, now_s
        if method == "BYE":
            self._end(key, now_s)
        if method in ("BYE", "OPTIONS"):
            return _Answer(OK)
        return self._update(recording, request, peer, now_s)

    def _begin(self, request: Message, key: _DialogKey, peer: Peer, now_s: float) -> _Answer:
        if (earlier := self._recordings.get(key)) and earlier.number == request.number:
            return _Answer("482 Loop Detected")  # a proxy has forked it to us twice
        sdp, metadata = request.contents()
        only_sends = [line.direction == "sendonly" for line in parse_media_lines(sdp or "")]
        if not (request.says_siprec or metadata or all(only_sends or [False])):
            # To answer would leave a real caller in silence.
            self._tell(NoticeKind.REFUSED, peer, "refused an ordinary call, which is not SIPREC")
            return _Answer("403 Not a Recording Session")
        self._end(key, now_s)
        if sum(r.n_analysed for r in self._recordings.values()) >= self._media.options.max_streams:
            return self._turn_away(peer, "there is no room under --max-streams", now_s)
        recording = self._recordings[key] = Recording(self._media, request.call, now_s)
        recording.number, answer = request.number or 0, None
        try:
            answer = self._update(recording, request, peer, now_s)
            return answer
        finally:
            if answer is None or answer.status != OK:
                del self._recordings[key]
                recording.end(EndReason.ERROR, now_s)
            else:
                self.is_full = False

    def _update(self, recording: Recording, request: Message, peer: Peer, now_s: float) -> _Answer:
        sdp, metadata = request.contents()
        sdp = None if request.method == "INFO" else sdp
        try:
            recording.update(
                "" if sdp is None and request.tag("to") is None else sdp, metadata, now_s
            )
        except NotAcceptable as error:
            self._tell(NoticeKind.UNKNOWN_PAYLOAD, peer, f"a call is not analysed, because {error}")
            return _Answer("488 Not Acceptable Here")
        except NoPorts as error:
            return self._turn_away(peer, str(error), now_s)
        if request.method == "INFO":
            return _Answer(OK)
        headers = [_contact(request, peer), *_ABILITIES]
        recording.expires_s = math.inf
        if interval_s := _session_interval_s(request):
            recording.expires_s = now_s + interval_s
            headers += [f"Session-Expires: {interval_s};refresher=uac", "Require: timer"]
        has_sdp = sdp is not None or request.method == "INVITE"
        return _Answer(OK, headers, recording.sdp(peer.own_host, sdp is None) if has_sdp else "")

    def _acknowledge(self, request: Message, key: _DialogKey, now_s: float) -> None:
        waiting = self._unacknowledged.get(key)
        if waiting and waiting.number == request.number:
            del self._unacknowledged[key]
            sdp, metadata = request.contents()
            self._recordings[key].take_answer((waiting.has_offer and sdp) or "", metadata, now_s)

    def _cancel(self, request: Message, key: _DialogKey, now_s: float) -> _Answer:
        """An INVITE is answered at once, so this is too late. But its sender has given up."""
        if _transaction(request, "INVITE") not in self._replies:
            return _Answer(UNKNOWN_DIALOG)
        if key in self._unacknowledged and request.tag("to") is None:
            self._end(key, now_s)
        return _Answer(OK)

    def _turn_away(self, peer: Peer, reason: str, now_s: float) -> _Answer:
        self.is_full, self._turned_away_s = True, now_s
        self._tell(NoticeKind.STREAM_LIMIT, peer, f"a call was answered 503, because {reason}")
        return _Answer(UNAVAILABLE)

    def _end(self, key: _DialogKey, now_s: float) -> None:
        if recording := self._recordings.get(key):
            recording.end(EndReason.HANGUP, now_s)
            self._forget(key)

    def _forget(self, key: _DialogKey) -> None:
        del self._recordings[key]
        self._unacknowledged.pop(key, None)
        self.is_full = False

    def _tag(self, key: _DialogKey) -> str:
        """Ours, for that dialog. It needs no memory, so a BYE that comes late is still known."""
        return hmac.digest(self._secret, ascii(key).encode(), "sha256")[:8].hex()

    def _tell(self, kind: NoticeKind, peer: Peer, message: str, trace: str | None = None) -> None:
        message = f"{peer.host} on {self._media.source}: {message}"
        self._media.receiver.frames.append(Note(NO_STREAM, kind, message, trace))


def _transaction(request: Message, method: str) -> int:
    """A hash of what names it, which may be long."""
    branch = parameter(request.header("via"), "branch")
    return hash((request.call, request.tag("from"), request.number, branch, method))


def _contact(request: Message, peer: Peer) -> str:
    address = f"streamemo@{host_port(peer.own_host, peer.own_port)}"
    if peer.transport == "tls" and request.address("to").lower().startswith("sips:"):
        return f"Contact: <sips:{address}>;+sip.srs"
    return f"Contact: <sip:{address};transport={peer.transport}>;+sip.srs"


def _session_interval_s(request: Message) -> int | None:
    """RFC 4028. We send no requests, so we agree to a timer only if the sender refreshes it."""
    value = request.header("session-expires")
    can_refresh = "timer" in request.options("supported") | request.options("require")
    is_left_to_us = (parameter(value, "refresher") or "").lower() == "uas"
    seconds = re.match(r"\d{1,9}", value, re.ASCII)
    return int(seconds[0]) if seconds and can_refresh and not is_left_to_us else None
