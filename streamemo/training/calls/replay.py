"""Run a stream's utterances through the live tone and alert stages again, with no audio."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamemo.arrays import Bools, Floats
from streamemo.events import Alert
from streamemo.model.model import Model
from streamemo.monitor.alerts import AlertTracker, Heard
from streamemo.monitor.anger_score import AngerScore
from streamemo.monitor.evidence import Score
from streamemo.monitor.tone import ToneClassifier

PAUSE_S = 1.0  # between the utterances of a call that is made up
_UNREACHABLE = 1e6


@dataclass(frozen=True)
class Track:
    """One stream. Each array has a row for each utterance."""

    inputs: Floats
    voices: Floats
    spans_s: Floats
    doubts: Bools  # whether it is another caller, and whether it may be talk in the background

    @staticmethod
    def of(heard: Sequence[Heard]) -> Track:
        tones = [each.tone for each in heard]
        return Track(
            np.array([tone.inputs for tone in tones]),
            np.array([tone.voice for tone in tones]),
            np.array([(tone.utterance.start, tone.utterance.end) for tone in tones]),
            np.array([each[1:] for each in heard]),
        )

    @staticmethod
    def spliced(inputs: Floats, voices: Floats, durations_s: Floats) -> Track:
        ends_s = np.cumsum(durations_s + PAUSE_S)
        spans_s = np.column_stack((ends_s - durations_s, ends_s))
        return Track(inputs, voices, spans_s, np.zeros((len(inputs), 2), bool))

    def heard_by(self, model: Model) -> list[Heard]:
        """`model` has the projection of the one that first heard it."""
        tone, heard = ToneClassifier(model), []
        for row, (span_s, doubts) in enumerate(
            zip(self.spans_s.tolist(), self.doubts, strict=True)
        ):
            plain = model.classify_inputs(self.inputs[row : row + 1], self.voices[row : row + 1])
            heard.append(Heard(tone.place(plain, *span_s), *doubts.tolist()))
        return heard


def alerts_of(heard: Sequence[Heard], new_score: Callable[[], Score]) -> list[Alert]:
    tracker = AlertTracker(new_score())
    events = [event for each in heard for event in tracker.hear(each, new_score)]
    return [event for event in events + tracker.release() if isinstance(event, Alert)]


def peak_evidence(model: Model, track: Track) -> float:
    """The highest threshold at which the stream would alert."""
    score = AngerScore(model.parameters, _UNREACHABLE)
    tones = (each.tone for each in track.heard_by(model))
    return _UNREACHABLE * max(score.add(t, t.utterance.start, t.utterance.end) for t in tones)
