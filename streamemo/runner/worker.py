"""Decode and monitor a share of the streams. No I/O: batches of frames in, events out."""

import traceback

import msgspec

from streamemo.events import Event, Notice, NoticeKind, StreamStart
from streamemo.runner.shedding import Shedder
from streamemo.runner.stream_analyser import Analysis, Meter, Stream
from streamemo.sources.frames import NO_STREAM, Admission, Close, Forget, Frame, Note, Open


class Batch(msgspec.Struct, array_like=True):
    frames: list[Frame]
    now_s: float  # everything that had arrived by this time is in `frames`
    lag_s: float = 0.0  # how late the last batch's live audio was when it was done
    resets: list[int] = []  # the streams whose baseline should be forgotten


class Results(msgspec.Struct, array_like=True):
    events: list[tuple[int, Event]]
    meters: dict[int, Meter]
    n_shed: int = 0


class Worker:
    def __init__(self, analysis: Analysis) -> None:
        analysis.model.features.prepare()
        self._analysis = analysis
        self._streams: dict[int, Stream] = {}
        self._resumable: dict[int, Stream] = {}
        self._shedder = Shedder()

    def process(self, batch: Batch) -> Results:
        events: list[tuple[int, Event]] = []
        self._shed(batch, events)
        for number in set(batch.resets) & self._streams.keys():
            self._streams[number].monitor.reset_baseline()
            events.append(
                (number, Notice(kind=NoticeKind.BASELINE_RESET, message="the baseline was reset"))
            )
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
        if isinstance(opened := frames[0], Open):
            before = opened.earlier or NO_STREAM
            earlier = self._resumable.pop(before, None) or self._streams.get(before)
            self._streams[number] = Stream(opened, self._analysis, earlier)
        if stream := self._streams.get(number):
            try:
                stream.handle(frames, now_s, events, shed=number in self._shedder.shed)
            except Exception as error:
                events += stream.fail(error, traceback.format_exc())
            if stream.closed:
                del self._streams[number]
                self._shedder.shed.discard(number)
                if any(isinstance(frame, Close) and frame.resumable_s for frame in frames):
                    self._resumable[number] = stream
        else:
            notes = (frame for frame in frames if isinstance(frame, Note))
            events += [Notice(kind=n.kind, message=n.message, traceback=n.traceback) for n in notes]
        if isinstance(frames[-1], Forget):
            self._resumable.pop(number, None)
        return events

    def _shed(self, batch: Batch, events: list[tuple[int, Event]]) -> None:
        candidates = (
            n
            for n, s in self._streams.items()
            if s.opened.live and s.admission is Admission.ANALYSED
        )
        dropped, resumed = self._shedder.update(batch.now_s, batch.lag_s, candidates)
        if dropped:
            message = f"{batch.lag_s:.1f} s behind, so the newest calls are not analysed for now"
            events.append((NO_STREAM, Notice(kind=NoticeKind.OVERLOAD, message=message)))
        for numbers, kind, message in (
            (dropped, NoticeKind.AUDIO_DROPPED, "not analysed while the monitor is overloaded"),
            (resumed, NoticeKind.RESUMED, "analysed again"),
        ):
            events += [(n, self._streams[n].notice(kind, message)) for n in numbers]
