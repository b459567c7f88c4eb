"""What of a stream was not analysed. Every view shows it, so that none looks calm."""

from dataclasses import dataclass

from streamemo.events import EndReason, Event, Notice, NoticeKind, StreamEnd, Utterance
from streamemo.text import clock

UNANALYSED = "not analysed"  # stands where an emotion would, in a timeline
NOTABLE_S = 0.5
Span = tuple[float, float, str]  # a start, an end, and an emotion or UNANALYSED
# Kinds of notice, and how a view puts them. After the first kinds nothing is analysed for a while.
_STOPS = {
    NoticeKind.AUDIO_DROPPED: "audio dropped",
    NoticeKind.STREAM_LIMIT: "over --max-streams",
    NoticeKind.ENCRYPTED: "encrypted",
    NoticeKind.UNKNOWN_PAYLOAD: "unknown codec",
    NoticeKind.UNKNOWN_ROLE: "role unknown",
    NoticeKind.DEVICE_LOST: "microphone lost",
}
_DOUBTS = {
    NoticeKind.SILENT_MICROPHONE: "microphone muted?",
    NoticeKind.NO_SPEECH: "wrong format?",
    NoticeKind.NO_AUDIO: "silent throughout",
}
_FAULTS = {NoticeKind.TRUNCATED: "cut off or damaged", NoticeKind.STREAM_ERROR: "analysis failed"}
DAMAGE = tuple(_FAULTS.values())
WARNINGS = _STOPS | _DOUBTS | _FAULTS


@dataclass(slots=True)
class Coverage:
    warning: str = ""  # why there are no emotions just now, or why its record is incomplete
    stopped_at_s: float | None = None
    _spans: tuple[Span, ...] = ()
    _total_s: float | None = None
    _doubted_s: float = 0.0

    def add(self, event: Event, first: Event) -> None:
        """`first` is the stream's first event."""
        if isinstance(event, Utterance):
            if self.warning and event.start >= self._doubted_s:
                self._resume(event.start)
        elif isinstance(event, Notice):
            at_s = _position_s(event, first)
            if event.kind == NoticeKind.RESUMED:
                self._resume(at_s)
            elif event.kind in WARNINGS and self.warning not in DAMAGE:
                self.warning = WARNINGS[event.kind]
                self._doubted_s = 0.0 if event.kind in _DOUBTS else at_s
                if event.kind in _STOPS and self.stopped_at_s is None:
                    self.stopped_at_s = at_s
        elif isinstance(event, StreamEnd):
            self._total_s = event.unanalysed_time
            if event.reason == EndReason.ERROR:
                self.warning = self.warning or _FAULTS[NoticeKind.STREAM_ERROR]

    def spans(self, position_s: float) -> list[Span]:
        """For a timeline that has come this far."""
        stopped_s = self.stopped_at_s
        return [*self._spans, *([] if stopped_s is None else [(stopped_s, position_s, UNANALYSED)])]

    def unanalysed_s(self, position_s: float) -> float:
        if self._total_s is not None:
            return self._total_s
        return sum(max(end_s - start_s, 0.0) for start_s, end_s, _ in self.spans(position_s))

    def _resume(self, at_s: float) -> None:
        self._spans, self.stopped_at_s = tuple(self.spans(at_s)), None
        if self.warning not in DAMAGE:
            self.warning = ""


def describe_unanalysed(seconds: float) -> str:
    """`0:45 not analysed`, or nothing if it is too little to tell of."""
    return f"{clock(round(seconds))} {UNANALYSED}" if seconds >= NOTABLE_S else ""


def _position_s(notice: Notice, first: Event) -> float:
    """Logs of release 0.1.0 have only the time of day."""
    if notice.at is None and notice.time and first.time:
        return max((notice.time - first.time).total_seconds(), 0.0)
    return notice.at or 0.0
