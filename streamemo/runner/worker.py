"""Decode and monitor a share of the streams. No I/O: batches of frames in, events out."""

from dataclasses import dataclass

import msgspec

from streamemo.audio.codecs import Decoder, make_decoder
from streamemo.events import Event, Notice, StreamStart
from streamemo.model.model import Model
from streamemo.monitor.alerts import AlertRule
from streamemo.monitor.monitor import Monitor
from streamemo.runner.shedding import Shedder
from streamemo.sources.frames import NO_STREAM, Audio, Close, Frame, Gap, Note, Open, Reformat
from streamemo.sources.options import AGENT

AGENT_NOTE = "not analysed: EU law prohibits inferring employees' emotions (see --analyse-agents)"
LONGEST_BURST_S = 1.0  # a sender that runs further ahead than this is not trusted to stay so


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


class Batch(msgspec.Struct, array_like=True):
    frames: list[Frame]
    now_s: float  # everything that had arrived by this time is in `frames`
    lag_s: float = 0.0  # how late the last batch's live audio was when it was done
    resets: list[int] = []  # the streams whose baseline should be forgotten


class Meter(msgspec.Struct, array_like=True, gc=False):
    """What the dashboard shows between events."""

    position_s: float
    level_db: float
    speaking: bool


class Results(msgspec.Struct, array_like=True):
    events: list[tuple[int, Event]]
    meters: dict[int, Meter]
    n_shed: int = 0


class Worker:
    def __init__(self, analysis: Analysis) -> None:
        analysis.model.features.prepare()
        self._analysis = analysis
        self._streams: dict[int, _Stream] = {}
        self._shedder = Shedder()

    def process(self, batch: Batch) -> Results:
        events: list[tuple[int, Event]] = []
        self._shed(batch, events)
        for number in set(batch.resets) & self._streams.keys():
            self._streams[number].monitor.reset_baseline()
            events.append((number, Notice(kind="baseline_reset", message="the baseline was reset")))
        # A stream's payloads are fed together: the cost of a feed hardly depends on its size.
        grouped: dict[int, list[Frame]] = {}
        for frame in batch.frames:
            grouped.setdefault(frame.stream, []).append(frame)
        for number, frames in grouped.items():
            events += [(number, event) for event in self._handle(number, frames, batch.now_s)]
        for number, stream in self._streams.items():
            if stream.pause_at_s < batch.now_s:
                stream.pause_at_s = float("inf")
                events += [(number, event) for event in stream.monitor.pause()]
        events.sort(key=lambda pair: not isinstance(pair[1], StreamStart))  # a call's legs together
        meters = {number: stream.meter() for number, stream in self._streams.items()}
        return Results(events, meters, len(self._shedder.shed))

    def close(self) -> None:
        """A worker in this process holds nothing that must be released."""

    def _handle(self, number: int, frames: list[Frame], now_s: float) -> list[Event]:
        """A fault ends its own stream and no other."""
        events: list[Event] = []
        if isinstance(frames[0], Open):
            self._streams[number] = _Stream(frames[0], self._analysis)
        stream = self._streams.get(number)
        if stream is None:
            return [Notice(kind=f.kind, message=f.message) for f in frames if isinstance(f, Note)]
        try:
            stream.handle(frames, now_s, events, shed=number in self._shedder.shed)
        except Exception as error:
            message = f"the stream failed ({type(error).__name__}: {error})"
            events += [
                Notice(kind="stream_error", message=message),
                stream.monitor.summary("error"),
            ]
            stream.closed = True
        if stream.closed:
            del self._streams[number]
            self._shedder.shed.discard(number)
        return events

    def _shed(self, batch: Batch, events: list[tuple[int, Event]]) -> None:
        candidates = (n for n, s in self._streams.items() if s.opened.live and s.analysed)
        dropped, resumed = self._shedder.update(batch.now_s, batch.lag_s, candidates)
        if dropped:
            message = f"{batch.lag_s:.1f} s behind, so the newest calls are not analysed for now"
            events.append((NO_STREAM, Notice(kind="overload", message=message)))
        for numbers, kind, message in (
            (dropped, "audio_dropped", "not analysed while the monitor is overloaded"),
            (resumed, "resumed", "analysed again"),
        ):
            events += [(number, Notice(kind=kind, message=message)) for number in numbers]


class _Stream:
    def __init__(self, opened: Open, analysis: Analysis) -> None:
        self.opened, self.closed = opened, False
        self.analysed = opened.role != AGENT or analysis.analyse_agents
        self.monitor = Monitor(analysis.model, opened.format.sample_rate, analysis.alert)
        self.pause_at_s = float("inf")
        self._analysis = analysis
        self._format = opened.format
        self._decode: Decoder | None = None
        self._due_s = 0.0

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
                case Open(resume_at_s=None):
                    events.append(self._start())
                case Open(resume_at_s=float(position_s)):
                    monitor.gap(position_s)
                case Gap():
                    events += monitor.gap(frame.duration_s, frame.lost, frame.n_packets)
                    began_s += frame.duration_s
                case Reformat():
                    self._format, self._decode = frame.format, None
                    events += monitor.set_sample_rate(frame.format.sample_rate)
                case Note():
                    events.append(Notice(kind=frame.kind, message=frame.message))
                case Close():
                    events += monitor.close(frame.reason)
                    self.closed = True
                    return
        events += self._feed(payloads, shed)
        if self.opened.patience_s is not None:
            # A sender may send in bursts, so the next audio is due when this has played out.
            heard_s = monitor.position_s - began_s
            self._due_s = min(max(self._due_s, now_s) + heard_s, now_s + LONGEST_BURST_S)
            self.pause_at_s = self._due_s + self.opened.patience_s

    def meter(self) -> Meter:
        monitor = self.monitor
        paused = self.opened.patience_s is not None and self.pause_at_s == float("inf")
        return Meter(monitor.position_s, -90.0 if paused else monitor.level_db, monitor.speaking)

    def _feed(self, payloads: list[bytes], shed: bool) -> list[Event]:
        if not payloads:
            return []
        if shed or not self.analysed:
            return self.monitor.skip(sum(map(self._format.duration_s, payloads)), lost=shed)
        self._decode = self._decode or make_decoder(self._format)
        return self.monitor.feed(self._decode(payloads))

    def _start(self) -> StreamStart:
        model = self._analysis.model
        return StreamStart(
            source=self.opened.source,
            codec=self._format.codec,
            sample_rate=self._format.sample_rate,
            model=self._analysis.model_name,
            priors=dict(zip(model.emotions, model.priors, strict=True)),
            analysed=self.analysed,
            note=None if self.analysed else AGENT_NOTE,
        )
