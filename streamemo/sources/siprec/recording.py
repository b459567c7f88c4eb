"""One recording session: its offers and metadata, its streams, and whether its sender is there."""

import contextlib
import math
import secrets
from dataclasses import dataclass, field, replace

from streamemo.errors import SourceError
from streamemo.events import AGENT, LONGEST_HOLD_S, EndReason, NoticeKind
from streamemo.sources.frames import NO_STREAM, Note
from streamemo.sources.options import UNKNOWN, UNNAMED, FeedOptions
from streamemo.sources.rtp.flow_description import Dialog, FlowDescription
from streamemo.sources.rtp.payloads import CODEC_NAMES
from streamemo.sources.rtp.receiver import STRAY_S, Receiver
from streamemo.sources.sip.recorded_call import RecordedCall
from streamemo.sources.sip.sdp import MediaLine, parse_media_lines
from streamemo.sources.siprec.ports import NoPorts, Ports
from streamemo.sources.siprec.srtp import SUITES, choose_key
from streamemo.sources.siprec.stream import Stream, terms_for

MOST_LINES = 32
IDLE_TIMEOUTS = 4  # ports outlast the streams, since not every hold is signalled
FIRST_AUDIO_S = 10.0


class NotAcceptable(SourceError):
    """An offer that has nothing to analyse."""


@dataclass
class Media:
    """What all of a server's recordings share."""

    source: str
    options: FeedOptions
    ports: Ports
    receiver: Receiver
    descriptions: dict[int, FlowDescription] = field(default_factory=dict)  # by port


class Recording(Dialog):
    def __init__(self, media: Media, call_id: str, now_s: float) -> None:
        self.number = 0  # the CSeq of its last request
        self.signalled_s, self.expires_s = now_s, math.inf
        self.n_analysed = 1
        self._media, self._call_id, self._began_s = media, call_id, now_s
        self._call = RecordedCall(media.options)
        self._lines: list[tuple[MediaLine, Stream | None]] = []
        self._sdp_id, self._sdp_version, self._last_sdp = secrets.randbits(31), 0, list[str]()
        self._has_caller = self._is_idle = self._has_told_of_silence = False

    @property
    def streams(self) -> list[Stream]:
        return [stream for _, stream in self._lines if stream]

    def update(self, sdp: str | None, metadata: bytes | None, now_s: float) -> None:
        """Raises NotAcceptable or NoPorts, and then nothing has changed."""
        self._read(now_s)
        if sdp is not None:
            self._take_offer(parse_media_lines(sdp))
        self._describe(metadata, now_s)

    def take_answer(self, sdp: str, metadata: bytes | None, now_s: float) -> None:
        """To our own offer. It need not repeat the labels, and cannot add a stream."""
        self._read(now_s)
        answers = parse_media_lines(sdp)
        if len(answers) == len(self._lines):
            lines = [
                replace(answer, label=line.label) if stream else replace(line, port=0)
                for answer, (line, stream) in zip(answers, self._lines, strict=True)
            ]
            with contextlib.suppress(SourceError):  # an ACK cannot be refused
                self._take_offer(lines)
        self._describe(metadata, now_s)

    def _describe(self, metadata: bytes | None, now_s: float) -> None:
        labels = [
            line.label for line, _ in self._lines if line.is_audio and (line.port or line.label)
        ]
        try:
            self._call.update(labels, metadata)
        except SourceError as error:
            self._tell(NoticeKind.BAD_MESSAGE, str(error))
        described = {
            each.port: self._call.describe(
                each.terms.line.label, each.terms.payloads, self, self._call_id
            )
            for each in self.streams
        }
        self._media.descriptions |= described
        self._media.receiver.redescribe(set(described), now_s)
        n_wanted = sum(map(_is_wanted, described.values()))
        if self._has_caller and described and not n_wanted:
            self._tell(NoticeKind.UNKNOWN_ROLE, "none of its streams is now known as the caller's")
        self.n_analysed, self._has_caller = max(n_wanted, 1), bool(n_wanted)

    def sdp(self, host: str, is_offer: bool) -> str:
        """Our side of it."""
        address = f"IN IP{6 if ':' in host else 4} {host}"
        lines = ["s=streamemo", f"c={address}", "t=0 0"]
        for line, stream in self._lines:
            refusal = f"m={line.kind} 0 {line.protocol} {' '.join(line.formats[:1]) or 0}"
            lines += stream.sdp_lines(is_offer) if stream else [refusal]
        self._sdp_version, self._last_sdp = self._sdp_version + (lines != self._last_sdp), lines
        origin = f"o=streamemo {self._sdp_id} {self._sdp_version} {address}"
        return "\r\n".join(["v=0", origin, *lines, ""])

    def discount_stall(self, stalled_s: float, now_s: float) -> None:
        """The server was not listening for this long, which is no silence of the sender's."""
        self.signalled_s = min(self._active_s() + stalled_s, now_s)
        self.expires_s += stalled_s

    def check(self, now_s: float) -> None:
        """End its streams if they are idle, and all of it if its sender has gone."""
        quiet_s, idle_s = now_s - self._active_s(), self._media.options.idle_s
        sending = [stream for stream in self.streams if stream.terms.line.sends]
        is_held = self._call.is_held or not sending or len(sending) < len(self.streams)
        is_idle = not is_held and quiet_s > idle_s
        if is_idle and not self._is_idle:
            self._media.receiver.end_dialog(self, [s.port for s in self.streams], EndReason.IDLE)
        self._is_idle = is_idle
        if now_s - self._began_s > min(FIRST_AUDIO_S, idle_s) and not is_held:
            self._tell_of_silence(sending)
        has_expired = now_s > self.expires_s and quiet_s > STRAY_S
        may_be_up = is_held or self.expires_s < math.inf
        if has_expired or quiet_s > (LONGEST_HOLD_S if may_be_up else IDLE_TIMEOUTS * idle_s):
            cause = (
                "its session timer ran out" if has_expired else f"nothing came for {quiet_s:.0f} s"
            )
            self._tell(NoticeKind.IDLE, f"{cause}, with no BYE, so its ports are closed")
            self.end(EndReason.IDLE, now_s)

    def end(self, reason: EndReason, now_s: float) -> None:
        self._read(now_s)
        self._close(self.streams, reason)
        self._lines, self.has_ended = [], True

    def _read(self, now_s: float) -> None:
        """The audio that has come so far was sent under the present terms."""
        for stream in self.streams:
            self._media.ports.read(stream.port, now_s)

    def _active_s(self) -> float:
        return max([self.signalled_s, *(stream.heard_s for stream in self.streams)])

    def _take_offer(self, lines: list[MediaLine]) -> None:
        media = self._media
        if len(lines) > MOST_LINES:
            raise NotAcceptable(f"its offer has more than {MOST_LINES} streams")
        all_terms = [terms_for(line, media.options) for line in lines]
        refused = [
            ln for ln, t in zip(lines, all_terms, strict=True) if ln.is_audio and ln.port and not t
        ]
        if not any(all_terms) and (refused or not self._lines):
            raise NotAcceptable(_why_refused(refused[0]) if refused else "it offers no audio")
        left, taken, opened = self.streams, list[Stream | None](), list[Stream]()
        try:
            for terms in all_terms:
                same = (s for s in left if terms and s.terms.line.label == terms.line.label)
                if stream := next(same, None):
                    left.remove(stream)
                elif terms:
                    stream = Stream(terms, media.options, media.receiver.receive, self._tell)
                    stream.port = media.ports.open(stream.receive)
                    opened.append(stream)
                taken.append(stream)
        except NoPorts:
            self._close(opened, EndReason.ERROR)
            raise
        self._close(left, EndReason.IDLE)  # so that a caller may go on in another
        self._lines = list(zip(lines, taken, strict=True))
        for stream, terms in zip(taken, all_terms, strict=True):
            if stream and terms:
                stream.agree(terms)
        for line in refused:
            self._tell(NoticeKind.UNKNOWN_PAYLOAD, f"a stream is refused: {_why_refused(line)}")

    def _close(self, streams: list[Stream], reason: EndReason) -> None:
        for stream in streams:
            self._media.ports.close(stream.port)
            self._media.descriptions.pop(stream.port, None)
        self._media.receiver.end_dialog(self, [stream.port for stream in streams], reason)

    def _tell_of_silence(self, streams: list[Stream]) -> None:
        described = self._media.descriptions
        silent = [s for s in streams if not s.has_had_audio and _is_wanted(described[s.port])]
        if silent and not self._has_told_of_silence:
            self._has_told_of_silence = True
            problem = f"no RTP has come to UDP port {silent[0].port}: check the firewall and NAT"
            self._tell(NoticeKind.NO_AUDIO, f"it was answered, but {problem}")

    def _tell(self, kind: NoticeKind, message: str) -> None:
        call = self._call.id or self._call_id
        note = Note(NO_STREAM, kind, f"{self._media.source}: call {call[:200]}: {message}")
        self._media.receiver.frames.append(note)


def _is_wanted(description: FlowDescription) -> bool:
    return description.roles not in ((AGENT,), (UNNAMED,), (UNKNOWN,))


def _why_refused(line: MediaLine) -> str:
    if not line.protocol.startswith("RTP/"):
        return f"its audio is {line.protocol[:40]}, and not RTP or SRTP with SDES keys"
    if line.encrypted and not choose_key(line.attributes):
        return f"it offers no SRTP key of {', '.join(SUITES)}"
    return f"none of its codecs can be decoded: offer one of {CODEC_NAMES}"
