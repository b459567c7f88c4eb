"""The alert stage: utterances in, and each episode's `Alert` and `AlertEnd` out."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from streamemo.errors import StreamemoError
from streamemo.events import Alert, AlertEnd, AlertEndReason, Event
from streamemo.model.model import Model
from streamemo.monitor.alert_rule import AlertRule, RuleScore
from streamemo.monitor.anger_score import AngerScore
from streamemo.monitor.evidence import RELEASE, Score, describe, leading_emotion
from streamemo.monitor.tone import Tone

MOST_IN_DOUBT = 0.75  # the score that is shown while an alert would be held back
DECIMALS = 3


class Heard(NamedTuple):
    tone: Tone
    is_another_caller: bool = False
    is_in_doubt: bool = False  # it may be talk in the background


def make_score(model: Model, rule: AlertRule | None, sensitivity: float = 1.0) -> Score:
    """The user's rule, or else the model's own alert. A model with none has the default rule."""
    if not 0 < sensitivity < math.inf:
        raise StreamemoError("a sensitivity must be a number above 0")
    if rule is None and model.alert_threshold is not None:
        return AngerScore(model.parameters, model.alert_threshold, sensitivity)
    return RuleScore((rule or AlertRule()).at_sensitivity(sensitivity), model.emotions)


class AlertTracker:
    """Turns one stream's score into episodes."""

    def __init__(self, score: Score) -> None:
        self._score = score
        self._offset_s = 0.0  # when this stream began, in the score's time
        self._in_episode = False
        self._held: Alert | None = None

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    def resume(self, earlier: AlertTracker, elapsed_s: float) -> None:
        """Go on from a tracker whose stream began `elapsed_s` before this one."""
        self._score, self._in_episode = copy.deepcopy(earlier._score), earlier._in_episode
        self._offset_s = earlier._offset_s + elapsed_s

    def restart(self, score: Score, now_s: float) -> list[Event]:
        """What was heard so far was somebody else."""
        self._score, self._held = score, None
        return self._end(now_s, AlertEndReason.LAPSED)

    def change(self, score: Score, now_s: float) -> list[Event]:
        """To another threshold, with the evidence so far; or else to other emotions, afresh."""
        return [] if self._score.take_threshold(score) else self.restart(score, now_s)

    def hear(self, heard: Heard, new_score: Callable[[], Score]) -> list[Event]:
        """Baselines are kept for each voice, so for another caller only the alert starts afresh."""
        start_s = heard.tone.utterance.start
        before = self.restart(new_score(), start_s) if heard.is_another_caller else []
        return before + self.process(heard.tone, heard.is_in_doubt)

    def process(self, tone: Tone, in_doubt: bool = False) -> list[Event]:
        """The utterance with its score, and the events around it.

        While it is `in_doubt` whether this is the caller, an alert waits for `release`.
        """
        utterance = tone.utterance
        start_s, end_s = utterance.start + self._offset_s, utterance.end + self._offset_s
        faded = self._score.at(start_s)
        score = self._score.add(tone, start_s, end_s)
        before = [] if in_doubt else self.release()
        after: list[Event] = []
        if faded <= RELEASE and score > faded:
            before += self._end(utterance.start, AlertEndReason.LAPSED)
        elif score <= RELEASE:
            after = self._end(utterance.end, AlertEndReason.CALMED)
        if score >= 1 and not self._in_episode:
            self._held = self._held or self._make_alert(utterance.end)
            after = [] if in_doubt else self.release()
        most = MOST_IN_DOUBT if in_doubt and not self._in_episode else score
        shown = min(score, most) * 10**DECIMALS // 1 / 10**DECIMALS  # down, so that 1 is an alert
        return [*before, structs.replace(utterance, score=shown, alerting=self._in_episode), *after]

    def release(self) -> list[Event]:
        """Any alert that was held back."""
        held, self._held = self._held, None
        self._in_episode |= held is not None
        return [held] if held else []

    def _end(self, at_s: float, reason: AlertEndReason) -> list[Event]:
        was_in_episode, self._in_episode = self._in_episode, False
        return [AlertEnd(at=at_s, reason=reason)] if was_in_episode else []

    def _make_alert(self, at_s: float) -> Alert:
        evidence = self._score.evidence
        return Alert(
            rule=self._score.name,
            emotion=leading_emotion(evidence),
            start=round(max(evidence[0].start_s - self._offset_s, 0.0), DECIMALS),
            at=at_s,
            text=describe(evidence, self._offset_s),
        )
