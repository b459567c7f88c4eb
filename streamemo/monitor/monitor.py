"""The monitor of one stream. It passes samples through the frontend, tone and alert stages."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from streamemo.arrays import Floats
from streamemo.audio.conceal import LONGEST_LOSS_S
from streamemo.audio.levels import Levels
from streamemo.errors import StreamemoError
from streamemo.events import (
    NEUTRAL,
    Alert,
    Cue,
    EndReason,
    Event,
    Notice,
    NoticeKind,
    StreamEnd,
    Utterance,
)
from streamemo.model.model import Model
from streamemo.monitor.alert_rule import AlertRule
from streamemo.monitor.alerts import AlertTracker, Heard, make_score
from streamemo.monitor.background import Background
from streamemo.monitor.cue_score import USUAL_WEIGHT, CueWeights
from streamemo.monitor.echo import Echo
from streamemo.monitor.frontend import Frontend, Segment
from streamemo.monitor.other_talk import OtherTalk
from streamemo.monitor.tone import ToneClassifier
from streamemo.transcript import Sentence
from streamemo.words.passages import Packer, Passage

if TYPE_CHECKING:  # it needs an extra
    from streamemo.words.cue_finder import CueFinder

# Audio in the wrong format is loud noise, of which the odd moment may pass for speech.
LOUD_WITHOUT_SPEECH_S, STRAY_SPEECH_S = 15.0, 1.0
LONGEST_S = 1e9
NO_SPEECH = (
    f"loud for {LOUD_WITHOUT_SPEECH_S:g} s, but with no speech: unless it is music or noise, its "
    "format may be wrong"
)


class Monitor:
    """Samples in, events out. The events do not depend on how the samples are cut into chunks.

    Monitors are cheap, and any number can share a model. Each method returns the events that it
    completed. No audio is kept unless `on_audio` is given; it is then called with each utterance
    and its samples, at the model's rate. `on_heard` is called with all that the alert stage takes.
    `on_passage` is called with speech to transcribe. It returns the sentences or, if it cannot wait
    for them, none; they then go to `add_sentences` when they come.
    """

    def __init__(
        self,
        model: Model,
        sample_rate: int,
        alert: AlertRule | None = None,
        *,
        sensitivity: float = 1.0,
        cue_weights: CueWeights | None = None,
        on_audio: Callable[[Utterance, Floats], object] | None = None,
        on_heard: Callable[[Heard], object] | None = None,
        on_passage: Callable[[Passage], Sequence[Sentence]] | None = None,
    ) -> None:
        if alert:
            alert.require(model.emotions)
        self.position_s = 0.0  # on the stream's timeline, gaps included
        self.unanalysed_s = 0.0  # of that, what was skipped as lost or was too long to conceal
        self._model, self._sample_rate, self._on_audio = model, sample_rate, on_audio
        self._on_heard, self._new_score = on_heard, partial(make_score, model, alert, sensitivity)
        self.cue_weights: CueWeights = cue_weights or {}
        self._on_passage, self.packer = on_passage, Packer(model.features.sample_rate)
        self._frontend = Frontend(model.features, sample_rate, bool(on_audio or on_passage))
        self._tone = ToneClassifier(model)
        self._alerts = AlertTracker(self._new_score())
        self._others = OtherTalk()
        self._emotion_s: dict[str, float] = {}
        self._n_alerts = self._n_lost_packets = 0
        self._lost_s = 0.0
        self._may_be_another_caller = self._has_checked_format = self._closed = False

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

    @property
    def quiet_until_s(self) -> float:
        """No utterance that is still to come began before this."""
        return self._frontend.segmenter.quiet_until_s

    def resume(self, earlier: Monitor, pause_s: float, is_certain: bool = True) -> None:
        """Before any audio: take up the baseline and alert of a caller last heard `pause_s` ago.

        Unless it `is_certain` to be the same caller, another voice starts the alert afresh.
        """
        self._tone.resume(earlier._tone)
        self._alerts.resume(earlier._alerts, earlier.position_s + pause_s)
        self._alerts.change(self._new_score(), 0.0)  # its rule may be another
        if is_certain:
            self._others.background = earlier._others.background.resumed(
                earlier.position_s + pause_s
            )
        self._may_be_another_caller = not is_certain

    def ignore_echo_of(self, agent: Levels, offset_s: float = 0.0) -> None:
        """Feed the agent's audio to `agent` before the caller's audio of the same time comes here.

        `offset_s` is how long after the agent's stream this one began. If an echo has almost no
        delay, how far ahead `agent` is fed can change which of its edges are ignored.
        """
        self._others.echo = Echo(agent, offset_s)

    def feed(self, samples: ArrayLike) -> list[Event]:
        """One channel: floats with full scale at 1, or an array of signed integers."""
        self._check_open()
        if isinstance(samples, bytes | bytearray):
            raise StreamemoError('bytes do not state their format: use np.frombuffer(data, "<i2")')
        samples = np.asarray(samples, None if isinstance(samples, np.ndarray) else np.float32)
        was_clean = not self._frontend.n_invalid
        events = self._events(self._frontend.feed(samples))
        self.position_s += len(samples) / self._sample_rate
        if was_clean and self._frontend.n_invalid:
            message = "some samples are NaN, infinite or far too large; they count as silence"
            events.append(Notice(kind=NoticeKind.INVALID_SAMPLES, message=message))
        return events

    def feed_text(
        self, text: str, at_s: float | None = None, finder: CueFinder | None = None
    ) -> list[Event]:
        """What the caller said until `at_s`, which by default is the end of the audio so far."""
        self._check_open()
        at_s = self.position_s if at_s is None else at_s
        if not (isinstance(text, str) and 0 <= at_s <= LONGEST_S):
            raise StreamemoError("feed_text takes a string, and the seconds since the stream began")
        if finder is None:
            from streamemo.words.cue_finder import CueFinder

            finder = CueFinder()
        at_s = round(at_s, 3)
        return self.add_sentences([Sentence(at_s, at_s, "", finder.find(text))])

    def add_sentences(self, sentences: Sequence[Sentence]) -> list[Event]:
        """Those of one passage. Each kind of cue counts once, however often it is repeated."""
        return self._counted(self._cue_events(sentences))

    def gap(self, duration_s: float, lost: bool = False, n_packets: int = 0) -> list[Event]:
        """Time with no samples: silence that was not sent or, if `lost`, missing sound."""
        self.position_s += duration_s
        self._lost_s += duration_s * lost
        self.unanalysed_s += duration_s * (lost and duration_s > LONGEST_LOSS_S)
        self._n_lost_packets += n_packets
        return self._events(self._frontend.gap(duration_s, lost=lost))

    def skip(self, duration_s: float, lost: bool = False) -> list[Event]:
        """Audio that is not to be analysed."""
        self.position_s += duration_s
        self._lost_s += duration_s * lost
        self.unanalysed_s += duration_s * lost
        return self._events(self._frontend.pause(duration_s))

    def pause(self) -> list[Event]:
        """No audio has come for a while: end the open utterance."""
        events = self._events(self._frontend.pause())
        return events + self._counted(self._transcribe(self.packer.flush()))

    def set_sample_rate(self, sample_rate: int) -> list[Event]:
        events = self._events(self._frontend.set_rate(sample_rate))
        self._sample_rate = sample_rate
        return events

    def set_alert(self, alert: AlertRule | None, sensitivity: float = 1.0) -> list[Event]:
        """The evidence so far is kept, unless it now watches for something else."""
        if alert:
            alert.require(self._model.emotions)
        self._new_score = partial(make_score, self._model, alert, sensitivity)
        return self._alerts.change(self._new_score(), round(self.position_s, 3))

    def reset_baseline(self) -> None:
        """Forget the voices heard so far, as when somebody else takes the microphone."""
        self._tone, self._others.background = ToneClassifier(self._model), Background()

    def close(self, reason: EndReason = EndReason.END_OF_INPUT) -> list[Event]:
        """End the open utterance and the stream."""
        if self._closed:
            return []
        self._closed = True
        return [*self.pause(), *self._counted(self._alerts.release()), self.summary(reason)]

    def summary(self, reason: EndReason) -> StreamEnd:
        return StreamEnd(
            duration=round(self.position_s, 3),
            reason=reason,
            speech_time=round(sum(self._emotion_s.values(), 0.0), 3),
            emotion_time={emotion: round(s, 3) for emotion, s in self._emotion_s.items()},
            alerts=self._n_alerts,
            lost_packets=self._n_lost_packets,
            unanalysed_time=round(self.unanalysed_s, 3),
        )

    def _check_open(self) -> None:
        if self._closed:
            raise StreamemoError("this monitor is closed: make a new one for a new stream")

    def _events(self, segments: Iterable[Segment]) -> list[Event]:
        events: list[Event] = []
        segmenter, others = self._frontend.segmenter, self._others
        for segment in segments:
            boundary = segment.boundary
            events += self._due(boundary.closed_s, boundary.start_s, boundary.loud_s)
            is_speech = self._model.is_speech(segment.features[None])[0]
            if is_speech and not others.claims(boundary, events):
                events += self._analyse(segment)
            segmenter.ignored_db = others.ignored_db if others.is_known else None
        if self._alerts.is_holding or self._on_passage or not self._has_checked_format:
            events += self._due(segmenter.position_s, segmenter.quiet_until_s, segmenter.loud_s)
        return self._counted(events) if events else events

    def _due(self, now_s: float, quiet_until_s: float, loud_s: float) -> list[Event]:
        """The events that time alone brings."""
        events = self._transcribe(self.packer.due(now_s, quiet_until_s))
        if self._alerts.is_holding and not self._others.background.is_in_doubt(now_s):
            events += self._alerts.release()
        return events + self._check_format(loud_s)

    def _transcribe(self, passages: list[Passage]) -> list[Event]:
        send = self._on_passage
        return [e for passage in passages for e in self._cue_events(send(passage))] if send else []

    def _cue_events(self, sentences: Sequence[Sentence]) -> list[Event]:
        firsts: dict[str, Cue] = {}
        for sentence in sentences:
            for kind in sentence.cues:
                firsts.setdefault(kind, Cue(kind=kind, start=sentence.start, at=sentence.end))
        now_s, events = self._frontend.segmenter.position_s, []
        for kind, cue in firsts.items():
            weight = self.cue_weights.get(kind, USUAL_WEIGHT)
            events += self._alerts.add_cue(cue, weight, self._others.background.is_in_doubt(now_s))
        return events

    def _counted(self, events: list[Event]) -> list[Event]:
        self._n_alerts += sum(isinstance(event, Alert) for event in events)
        return events

    def _analyse(self, segment: Segment) -> list[Event]:
        boundary, background = segment.boundary, self._others.background
        is_another = self._may_be_another_caller and not self._tone.knows_voice(segment.features)
        self._may_be_another_caller = False
        loss = min(self._lost_s / boundary.end_s, 1.0)
        tone = self._tone.classify(segment.features, boundary.start_s, boundary.end_s, loss)
        utterance = tone.utterance
        is_another |= background.add_speaker(boundary, utterance.best_guess == NEUTRAL)
        heard = Heard(tone, is_another, background.is_in_doubt(boundary.closed_s))
        events = self._alerts.hear(heard, self._new_score)
        if self._on_heard:
            self._on_heard(heard)
        so_far_s = self._emotion_s.get(utterance.emotion, 0.0)
        self._emotion_s[utterance.emotion] = so_far_s + utterance.end - utterance.start
        for receive in (self._on_audio, self._on_passage and self.packer.add):
            if receive:
                receive(next(e for e in events if isinstance(e, Utterance)), segment.audio)
        return events

    def _check_format(self, loud_s: float) -> list[Event]:
        """Once, when the stream has been loud for long enough: was any of it speech?"""
        if self._has_checked_format or loud_s < LOUD_WITHOUT_SPEECH_S:
            return []
        self._has_checked_format = True
        has_speech = sum(self._emotion_s.values()) > STRAY_SPEECH_S
        return [] if has_speech else [Notice(kind=NoticeKind.NO_SPEECH, message=NO_SPEECH)]
