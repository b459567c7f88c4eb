"""The monitor of one stream."""

from collections import Counter

import numpy as np
from numpy.typing import ArrayLike

from streamemo.audio.conceal import LONGEST_LOSS_S
from streamemo.errors import StreamemoError
from streamemo.events import Alert, EndReason, Event, Notice, NoticeKind, StreamEnd, Utterance
from streamemo.model.model import Model
from streamemo.monitor.alerts import AlertRule
from streamemo.monitor.frontend import Frontend, Segment
from streamemo.monitor.tone import Judge

# Audio in the wrong format is loud noise, of which the odd moment may pass for speech.
LOUD_WITHOUT_SPEECH_S, STRAY_SPEECH_S = 15.0, 1.0
NO_SPEECH = (
    f"loud for {LOUD_WITHOUT_SPEECH_S:g} s, but with no speech: unless it is music or noise, its "
    "format may be wrong"
)


class Monitor:
    """Samples in, events out. The events do not depend on how the samples are cut into chunks.

    Monitors are cheap, and any number can share a model. Each method returns the events that it
    completed.
    """

    def __init__(self, model: Model, sample_rate: int, alert: AlertRule | None = None) -> None:
        if alert:
            alert.require(model.emotions)
        self.position_s = 0.0  # on the stream's timeline, gaps included
        self.unanalysed_s = 0.0  # of that, what was skipped as lost or was too long to conceal
        self._sample_rate = sample_rate
        self._frontend = Frontend(model.features, sample_rate)
        self._judge = Judge(model, alert or AlertRule())
        self._emotion_s: dict[str, float] = {}
        self._counts: Counter[str] = Counter()
        self._lost_s = 0.0
        self._is_vetted = self._closed = False

    @property
    def speaking(self) -> bool:
        return self._frontend.segmenter.speaking

    @property
    def level_db(self) -> float:
        """Of the latest audio, relative to full scale."""
        return self._frontend.segmenter.level_db

    @property
    def loudest_db(self) -> float:
        return self._frontend.segmenter.loudest_db

    def resume(self, earlier: "Monitor", pause_s: float, is_certain: bool = True) -> None:
        """Before any audio: take up the baseline and alert of a caller last heard `pause_s` ago.

        Unless it `is_certain` to be the same caller, another voice starts the alert afresh.
        """
        self._judge.resume(earlier._judge, earlier.position_s + pause_s, is_certain)

    def feed(self, samples: ArrayLike) -> list[Event]:
        """One channel: floats with full scale at 1, or an array of signed integers."""
        if self._closed:
            raise StreamemoError("this monitor is closed: make a new one for a new stream")
        if isinstance(samples, bytes | bytearray):
            raise StreamemoError('bytes do not state their format: use np.frombuffer(data, "<i2")')
        samples = np.asarray(samples, None if isinstance(samples, np.ndarray) else np.float32)
        was_clean = not self._frontend.n_invalid
        segments = self._frontend.feed(samples)
        self.position_s += len(samples) / self._sample_rate
        events = self._events(segments)
        if was_clean and self._frontend.n_invalid:
            message = "some samples are NaN, infinite or far too large; they count as silence"
            events.append(Notice(kind=NoticeKind.INVALID_SAMPLES, message=message))
        return events

    def gap(self, duration_s: float, lost: bool = False, n_packets: int = 0) -> list[Event]:
        """Time with no samples: silence that was not sent or, if `lost`, missing sound."""
        self.position_s += duration_s
        self._lost_s += duration_s * lost
        self.unanalysed_s += duration_s * (lost and duration_s > LONGEST_LOSS_S)
        self._counts["lost_packets"] += n_packets
        return self._events(self._frontend.gap(duration_s, lost=lost))

    def skip(self, duration_s: float, lost: bool = False) -> list[Event]:
        """Audio that is not to be analysed."""
        self.position_s += duration_s
        self._lost_s += duration_s * lost
        self.unanalysed_s += duration_s * lost
        return self._events(self._frontend.pause(duration_s))

    def pause(self) -> list[Event]:
        """No audio has come for a while: end the open utterance."""
        return self._events(self._frontend.pause())

    def set_sample_rate(self, sample_rate: int) -> list[Event]:
        segments = self._frontend.set_rate(sample_rate)
        self._sample_rate = sample_rate
        return self._events(segments)

    def reset_baseline(self) -> None:
        """Forget the voices heard so far, as when somebody else takes the microphone."""
        self._judge.reset_baseline()

    def close(self, reason: EndReason = EndReason.END_OF_INPUT) -> list[Event]:
        """End the open utterance and the stream."""
        if self._closed:
            return []
        self._closed = True
        return [*self.pause(), self.summary(reason)]

    def summary(self, reason: EndReason) -> StreamEnd:
        return StreamEnd(
            duration=round(self.position_s, 3),
            reason=reason,
            speech_time=round(sum(self._emotion_s.values(), 0.0), 3),
            emotion_time={emotion: round(s, 3) for emotion, s in self._emotion_s.items()},
            alerts=self._counts["alerts"],
            lost_packets=self._counts["lost_packets"],
            unanalysed_time=round(self.unanalysed_s, 3),
        )

    def _events(self, segments: list[Segment]) -> list[Event]:
        events: list[Event] = []
        for segment in segments:
            events += self._vet(segment.loud_s)
            for event in self._judge(segment, min(self._lost_s / segment.end_s, 1.0)):
                events.append(event)
                self._counts["alerts"] += isinstance(event, Alert)
                if isinstance(event, Utterance):
                    so_far_s = self._emotion_s.get(event.emotion, 0.0)
                    self._emotion_s[event.emotion] = so_far_s + event.end - event.start
        return events if self._is_vetted else events + self._vet(self._frontend.segmenter.loud_s)

    def _vet(self, loud_s: float) -> list[Event]:
        if self._is_vetted or loud_s < LOUD_WITHOUT_SPEECH_S:
            return []
        self._is_vetted = True
        has_speech = sum(self._emotion_s.values()) > STRAY_SPEECH_S
        return [] if has_speech else [Notice(kind=NoticeKind.NO_SPEECH, message=NO_SPEECH)]
