"""One call, as its page and the review queue show it."""

import contextlib
from bisect import bisect_left
from dataclasses import dataclass

from msgspec.structs import replace

from streamemo.calls.call_record import CallPart
from streamemo.calls.summary import Summary, summarise
from streamemo.calls.unanalysed_time import UNANALYSED, Span
from streamemo.clips.names import AFTER_S, transcript_name
from streamemo.console.recordings import find_recording
from streamemo.console.store import listens
from streamemo.console.store.cases import Case
from streamemo.console.store.database import snapshot
from streamemo.console.store.streams import Fold, fold_streams
from streamemo.console.visit import Visit
from streamemo.errors import SinkError
from streamemo.events import Cue, Event, Utterance
from streamemo.transcript import Sentence, Transcript
from streamemo.views.report.links import recorder_link

MOST_SIDES, MOST_UTTERANCES = 8, 1000  # of a side, the latest are shown
MOST_TRANSCRIPTS = 20  # of a call's latest clips


@dataclass(frozen=True)
class Sound:
    url: str
    origin_s: float  # where its first sample is on the call's timeline


@dataclass(frozen=True)
class Speech:
    """An utterance, on its call's timeline."""

    stream: str
    start_s: float
    end_s: float
    utterance: Utterance
    sound: Sound | None


@dataclass(frozen=True)
class Side:
    name: str
    speech: list[Speech]
    n_earlier: int  # utterances that are not shown
    gaps: list[Span]
    alerts_s: list[float]
    cues: list[tuple[float, str]]


class CallView:
    def __init__(
        self, visit: Visit, fold: Fold, cases: list[Case], is_live: bool, is_whole: bool
    ) -> None:
        self._visit, self._fold = visit, fold
        self.cases, self.is_live, self.streams = cases, is_live, list(fold.records)
        self.summary: Summary = summarise(fold.table.calls())[0]
        call = self.summary.call
        self.stream = fold.ids[call.streams[0]]
        self.tags = next(filter(visit.user.only.matches, call.tag_versions), {})
        self.recording = find_recording(call) if is_whole else None
        self.recorder = recorder_link(self.summary, None)
        parts = (part for side in call.sides.values() for part in side)
        self._offsets_s = {fold.ids[part.stream]: part.offset_s for part in parts}
        self._clips = [case for case in cases if visit.console.has_clip(case.clip)]
        self.has_sound = bool(self._clips or self.recording)
        self.sides = [self._side(side) for side in call.wanted_sides[:MOST_SIDES]]

    @property
    def worst_moment(self) -> tuple[str, float]:
        """A stream, and the time in it at which the score was highest."""
        speech = (each for side in self.sides for each in side.speech)
        worst = max(speech, key=self._trouble, default=None)
        return (worst.stream, worst.utterance.end) if worst else (self.stream, 0.0)

    def offset_s(self, stream: str) -> float:
        return self._offsets_s.get(stream, 0.0)

    def sound_at(self, stream: str, at_s: float) -> Sound | None:
        """A clip is preferred: it has the caller alone."""
        for case in reversed(self._clips):
            start_s = case.clip_start_s or 0.0
            if case.stream == stream and start_s <= at_s <= case.at_s + AFTER_S:
                return Sound(f"/cases/{case.id}/clip", self.offset_s(stream) + start_s)
        return Sound(f"/calls/{self.stream}/recording", 0.0) if self.recording else None

    def sound_of(self, case: Case) -> Sound | None:
        if case in self._clips:
            origin_s = self.offset_s(case.stream) + (case.clip_start_s or 0.0)
            return Sound(f"/cases/{case.id}/clip", origin_s)
        return self.sound_at(case.stream, case.at_s)

    def transcript_of(self, case: Case) -> list[Sentence]:
        """Reading it is recorded, as listening is."""
        has_words = self.summary.cues is not None or self.is_live
        if not (case.clip and has_words and case in self._clips[-MOST_TRANSCRIPTS:]):
            return []
        with contextlib.suppress(SinkError, ValueError):  # the rest of the page is still of use
            if data := self._visit.console.read_clip(transcript_name(case.clip)):
                listens.record_reading(self._visit.db, case.stream, self._visit.user.name)
                return Transcript.from_json(data).sentences
        return []

    def watched_share(self, utterance: Utterance) -> float:
        return utterance.chance_of(self.summary.watched)

    def _trouble(self, speech: Speech) -> tuple[float, float]:
        return speech.utterance.score or 0.0, self.watched_share(speech.utterance)

    def _side(self, parts: list[CallPart]) -> Side:
        heard = [
            (self._fold.ids[part.stream], part.offset_s, event)
            for part in parts
            for event in _scored_utterances(self._fold.events[self._fold.ids[part.stream]])
        ]
        speech = [
            Speech(
                stream,
                at_s + u.start,
                at_s + u.end,
                u,
                self.sound_at(stream, (u.start + u.end) / 2),
            )
            for stream, at_s, u in heard[-MOST_UTTERANCES:]
        ]
        return Side(
            parts[0].stream.side,
            speech,
            len(heard) - len(speech),
            [s for part in parts for s in part.spans() if s[2] == UNANALYSED and s[1] > s[0]],
            [part.offset_s + alert.at for part in parts for alert in part.stream.alerts],
            [(part.offset_s + at_s, kind) for part in parts for at_s, kind in part.stream.cues],
        )


def _scored_utterances(events: list[Event]) -> list[Utterance]:
    """Those that were logged between a cue's being spoken and its being heard lack its weight."""
    utterances: list[Utterance] = []
    for event in events:
        if isinstance(event, Utterance):
            utterances.append(event)
        elif isinstance(event, Cue):
            first = bisect_left(utterances, event.at, key=lambda utterance: utterance.end)
            utterances[first:] = [
                replace(u, score=(u.score or 0) + event.added) for u in utterances[first:]
            ]
    return utterances


def load_call(visit: Visit, stream: str) -> CallView | None:
    """The call with that stream: as much of it as the user may see, if that is any."""
    db, only = visit.db, visit.user.only
    with snapshot(db):
        query = "SELECT id, is_live FROM calls WHERE id = (SELECT call FROM streams WHERE id = ?)"
        if not (row := db.execute(query, [stream]).fetchone()):
            return None
        streams = [each for (each,) in db.execute("SELECT id FROM streams WHERE call = ?", row[:1])]
        fold, cases = fold_streams(db, streams, skim=False), visit.allowed_cases.of_call(row["id"])
        allowed = [s for s, r in fold.records.items() if any(map(only.matches, r.tag_versions))]
        if not (is_whole := len(allowed) == len(streams)):  # a transfer, or an id used again
            fold = fold_streams(db, allowed, skim=False)
    return CallView(visit, fold, cases, bool(row["is_live"]), is_whole) if allowed else None
