"""One stream inside a worker: its frames in, its events out."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from streamemo.audio.codecs import Decoder, make_decoder
from streamemo.audio.formats import Format
from streamemo.audio.sniffing import MOST_BYTES, Sniffer
from streamemo.events import EndReason, Event, Notice, NoticeKind, StreamStart
from streamemo.model.model import Model
from streamemo.monitor.alerts import AlertRule
from streamemo.monitor.monitor import Monitor
from streamemo.sources.frames import (
    Admission,
    Admit,
    Audio,
    Close,
    Frame,
    Gap,
    Note,
    Open,
    Reformat,
    Unread,
)
from streamemo.sources.options import CALLER, G711

LONGEST_BURST_S = 1.0  # a sender that runs further ahead than this is not trusted to stay so
SILENT_DB, SILENT_S = -65.0, 5.0  # a caller's whole stream under this level, and at least so long
_NOTES = {
    Admission.AGENT: (
        "not analysed: EU law prohibits inferring employees' emotions (see --analyse-agents)"
    ),
    Admission.UNNAMED: "not analysed: the call's roles leave it out, so it may be an agent's",
    Admission.UNKNOWN: "not analysed: it cannot be told whether this is the caller or the agent",
}
_NOTICES = {
    Admission.ANALYSED: (NoticeKind.RESUMED, "there is room, so it is analysed from here"),
    Admission.WAITING: (
        NoticeKind.STREAM_LIMIT,
        "not analysed until there is room under --max-streams",
    ),
    Admission.UNNAMED: (NoticeKind.UNKNOWN_ROLE, _NOTES[Admission.UNNAMED]),
    Admission.UNKNOWN: (
        NoticeKind.UNKNOWN_ROLE,
        f"{_NOTES[Admission.UNKNOWN]}. Live RTP needs a port for each ?role=, and a capture needs "
        "the call's first INVITE",
    ),
}
_LEFT_OUT = (Admission.AGENT, Admission.UNNAMED)  # on purpose, so their time is not missed


@dataclass(frozen=True)
class Analysis:
    """What every monitor in a run is given."""

    model: Model
    model_name: str
    alert: AlertRule | None = None
    analyse_agents: bool = False

    def __post_init__(self) -> None:
        if self.alert:
            self.alert.require(self.model.emotions)


class Meter(msgspec.Struct, array_like=True, gc=False):
    """What the dashboard shows between events."""

    position_s: float
    level_db: float
    speaking: bool
    unanalysed_s: float = 0.0


class Stream:
    def __init__(self, opened: Open, analysis: Analysis, earlier: "Stream | None") -> None:
        self.opened, self.admission, self.closed = opened, opened.admission, False
        self.monitor = Monitor(analysis.model, opened.format.sample_rate, analysis.alert)
        self.pause_at_s = float("inf")
        self._analysis = analysis
        self._decode: Decoder | None
        self._law: Sniffer | None
        self._set_format(opened.format)
        self._due_s = 0.0
        self._continues: str | None = None
        self._was_held = False  # whether it ended only for want of audio
        self._offset_s = 0.0  # how far into its call it began
        if earlier:
            self.monitor.resume(earlier.monitor, opened.pause_s, earlier._was_held)
            self._continues = earlier.opened.name
            self._offset_s = earlier._offset_s + earlier.monitor.position_s + opened.pause_s

    def handle(self, frames: list[Frame], now_s: float, events: list[Event], shed: bool) -> None:
        monitor, began_s = self.monitor, self.monitor.position_s
        payloads: list[bytes] = []
        for frame in frames:
            if isinstance(frame, Audio):
                payloads.append(frame.data)
                continue
            events += self._feed(payloads, shed)
            payloads = []
            match frame:
                case Open(restart=(position_s, unanalysed_s)):
                    monitor.gap(max(position_s - unanalysed_s, 0))
                    monitor.skip(unanalysed_s, lost=True)
                case Open():
                    events += self._start()
                case Gap():
                    events += self._gap(frame, shed)
                    began_s += frame.duration_s
                case Unread():
                    events += self._skip(frame.duration_s)
                case Reformat():
                    self._set_format(frame.format)
                    events += monitor.set_sample_rate(frame.format.sample_rate)
                case Admit():
                    self.admission = frame.admission
                    events.append(self.notice(*_NOTICES[frame.admission]))
                case Note():
                    events.append(self.notice(frame.kind, frame.message))
                case Close():
                    events += self._close(frame.reason)
                    return
        events += self._feed(payloads, shed)
        if self.opened.patience_s is not None:
            # A sender may send in bursts, so the next audio is due when this has played out.
            heard_s = monitor.position_s - began_s
            self._due_s = min(max(self._due_s, now_s) + heard_s, now_s + LONGEST_BURST_S)
            self.pause_at_s = self._due_s + self.opened.patience_s

    def notice(self, kind: NoticeKind, message: str) -> Notice:
        return Notice(kind=kind, message=message, at=round(self.monitor.position_s, 3))

    def fail(self, error: Exception, traceback: str) -> list[Event]:
        self.closed = True
        notice = self.notice(
            NoticeKind.STREAM_ERROR, f"the stream failed ({type(error).__name__}: {error})"
        )
        return [replace(notice, traceback=traceback), self.monitor.summary(EndReason.ERROR)]

    def meter(self) -> Meter:
        monitor = self.monitor
        paused = self.opened.patience_s is not None and self.pause_at_s == float("inf")
        level_db = -90.0 if paused else monitor.level_db
        return Meter(monitor.position_s, level_db, monitor.speaking, monitor.unanalysed_s)

    def _feed(self, payloads: list[bytes], shed: bool) -> list[Event]:
        if not payloads:
            return []
        if shed or self.admission is not Admission.ANALYSED:
            return self._skip(sum(map(self._format.duration_s, payloads)))
        events = self._check_law(self._law, b"".join(payloads)) if self._law else []
        self._decode = self._decode or make_decoder(self._format)
        return events + self.monitor.feed(self._decode(payloads))

    def _set_format(self, audio_format: Format) -> None:
        self._format = audio_format
        self._decode = None
        self._law = (
            Sniffer(audio_format, G711, guesses=False) if audio_format.codec in G711 else None
        )

    def _check_law(self, sniffer: Sniffer, data: bytes) -> list[Event]:
        """Decoded by the wrong law, speech is still speech, but harsh enough to pass for anger."""
        for at in range(0, len(data), MOST_BYTES):
            found = sniffer(data[at : at + MOST_BYTES])
            if sniffer.is_done:
                self._law = None
                if sniffer.is_sure and found != sniffer.labelled:
                    self._format, self._decode = found, None
                    message = f"its audio is really {found.codec}, and is decoded so from here"
                    return [self.notice(NoticeKind.WRONG_FORMAT, message)]
                break
        return []

    def _gap(self, gap: Gap, shed: bool) -> list[Event]:
        if gap.lost and (shed or self.admission is not Admission.ANALYSED):
            return self._skip(gap.duration_s) + self.monitor.gap(0.0, n_packets=gap.n_packets)
        return self.monitor.gap(gap.duration_s, gap.lost, gap.n_packets)

    def _skip(self, duration_s: float) -> list[Event]:
        return self.monitor.skip(duration_s, lost=self.admission not in _LEFT_OUT)

    def _start(self) -> list[Event]:
        model, admission = self._analysis.model, self.admission
        start = StreamStart(
            source=self.opened.source,
            codec=self._format.codec,
            sample_rate=self._format.sample_rate,
            model=self._analysis.model_name,
            priors=dict(zip(model.emotions, model.priors, strict=True)),
            analysed=admission not in _NOTES,
            note=_NOTES.get(admission),
            continues=self._continues,
            offset=round(self._offset_s, 3) if self._continues else None,
        )
        is_unexpected = admission in (Admission.WAITING, Admission.UNKNOWN)
        return [start, self.notice(*_NOTICES[admission])] if is_unexpected else [start]

    def _close(self, reason: EndReason) -> list[Event]:
        self.closed, self._was_held, monitor = True, reason == EndReason.IDLE, self.monitor
        events = monitor.close(reason)
        was_silent = monitor.loudest_db < SILENT_DB and not monitor.unanalysed_s
        if self.opened.role == CALLER and was_silent and monitor.position_s > SILENT_S:
            message = "the caller's audio was silent throughout: check the roles and the feed"
            events.insert(-1, self.notice(NoticeKind.NO_AUDIO, message))
        return events
