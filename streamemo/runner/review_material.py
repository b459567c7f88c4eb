"""What a stream leaves for a supervisor: a clip of each alert or, with none, its worst moment."""

import random

from msgspec.structs import replace

from streamemo.clips import Clip
from streamemo.events import Alert, Event, Review, ReviewKind, StreamEnd, Utterance
from streamemo.runner.clip_recorder import ClipRecorder, Excerpt

NEAR_MISS_SCORE = 0.6
TIDY_S = 1.0


class ReviewMaterial:
    """With no `recorder`, moments are still picked, to be heard in the centre's own recording."""

    def __init__(
        self, emotions: tuple[str, ...], share: float | None, recorder: ClipRecorder | None
    ) -> None:
        self.recorder = recorder
        self._emotions = emotions
        self._may_be_picked = share is not None
        self._is_sampled = random.random() < (share or 0.0)
        self._worst: tuple[float, float, float] | None = None  # a score, a probability and a time
        self._worst_audio: Excerpt | None = None
        self._unfinished: list[Excerpt] = []
        self._due_s = 0.0

    def keep_no_audio(self) -> None:
        self.recorder, self._worst_audio, self._unfinished = None, None, []

    def process(self, events: list[Event], position_s: float, clips: list[Clip]) -> list[Event]:
        """The events, with their clips named. The clips themselves are appended to `clips`.

        An alert's clip is made at once, and again when the audio after the alert has come. Its
        transcript is made again whenever more words come.
        """
        if not events and position_s < self._due_s:  # as for nearly every packet
            return events
        self._due_s = position_s + TIDY_S
        for excerpt in self._unfinished[:]:
            if position_s >= excerpt.end_s:
                self._unfinished.remove(excerpt)
                clips += excerpt.to_files()
            clips += excerpt.new_transcript()
        for place, event in enumerate(events):
            if isinstance(event, Utterance):
                self._consider(event)
            elif isinstance(event, Alert):
                events[place] = self._with_clip(event, position_s, clips)
            elif isinstance(event, StreamEnd):
                clips += [file for excerpt in self._unfinished for file in excerpt.to_files()]
                events[place] = replace(event, review=self._review(clips))
        if self.recorder:
            self.recorder.advance(position_s)
        return events

    def _with_clip(self, alert: Alert, position_s: float, clips: list[Clip]) -> Alert:
        self._may_be_picked, self._worst_audio = False, None
        if not (excerpt := self._excerpt(alert.at)):
            return alert
        clips += excerpt.to_files()
        self._unfinished += [excerpt] * (position_s < excerpt.end_s)
        return replace(alert, clip=excerpt.name, clip_start=excerpt.start_s)

    def _excerpt(self, at_s: float) -> Excerpt | None:
        return self.recorder.excerpt(at_s) if self.recorder else None

    def _consider(self, utterance: Utterance) -> None:
        score = utterance.score or 0.0
        self._may_be_picked &= not utterance.alerting  # it alerted before a hold
        if self._may_be_picked and (self._is_sampled or score >= NEAR_MISS_SCORE):
            chance = utterance.chance_of(self._emotions)
            if self._worst is None or (score, chance) > self._worst[:2]:
                self._worst = score, chance, utterance.end
                self._worst_audio = self._excerpt(utterance.end)

    def _review(self, clips: list[Clip]) -> Review | None:
        if not (self._may_be_picked and self._worst):
            return None
        kind = ReviewKind.SAMPLE if self._is_sampled else ReviewKind.NEAR_MISS
        review = Review(kind, at=self._worst[2], score=self._worst[0])
        if excerpt := self._worst_audio:
            clips += excerpt.to_files()
            return replace(review, clip=excerpt.name, clip_start=excerpt.start_s)
        return review


def without_clip(event: Event) -> Event:
    """For when its clip could not be kept."""
    if isinstance(event, Alert):
        return replace(event, clip=None, clip_start=None)
    if isinstance(event, StreamEnd) and event.review:
        return replace(event, review=replace(event.review, clip=None, clip_start=None))
    return event
