"""The alert stage: utterances and cues in, and each episode's `Alert` and `AlertEnd` out."""

import copy
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from streamemo.errors import StreamemoError
from streamemo.events import ANGER, TONE, WORDS, Alert, AlertEnd, AlertEndReason, Cue, Event
from streamemo.model.model import Model
from streamemo.monitor.alert_rule import AlertRule, RuleScore
from streamemo.monitor.anger_score import AngerScore
from streamemo.monitor.cue_score import CueScore, describe_cues
from streamemo.monitor.evidence import RELEASE, Score, describe, leading_emotion
from streamemo.monitor.tone import Tone

MOST_IN_DOUBT = 0.75  # the score that is shown while an alert would be held back
DECIMALS = 3
MOST_RECENT = 32  # times with the tone's score at each, kept for cues that come late
LEAST_TONE = 0.1  # an alert that has enough cues does not mention less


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


@dataclass(slots=True)
class _Caller:
    """A caller's streams share it, since the last cues of one may come after the next has begun.

    Its times are those of the score.
    """

    cues: CueScore = field(default_factory=CueScore)
    recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=MOST_RECENT))
    since_s: float = -1.0  # what was said before belongs to an episode or a caller that is over
    episode: Alert | None = None  # the one that began it


class AlertTracker:
    """Turns one stream's score into episodes."""

    def __init__(self, score: Score) -> None:
        self._score, self._caller = score, _Caller()
        self._offset_s = 0.0  # when this stream began, in the score's time
        self._until_s = math.inf  # when the caller's next stream began
        self._held: Alert | None = None

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    def resume(self, earlier: AlertTracker, elapsed_s: float) -> None:
        """Go on from a tracker whose stream began `elapsed_s` before this one."""
        self._score, self._caller = copy.deepcopy(earlier._score), earlier._caller
        self._offset_s = earlier._until_s = earlier._offset_s + elapsed_s

    def change(self, score: Score, now_s: float) -> list[Event]:
        """To another threshold, with the evidence so far; or else to other emotions, afresh."""
        return [] if self._score.take_threshold(score) else self._restart(score, now_s)

    def hear(self, heard: Heard, new_score: Callable[[], Score]) -> list[Event]:
        """Baselines are kept for each voice, so for another caller only the alert starts afresh."""
        start_s, before = heard.tone.utterance.start, []
        if heard.is_another_caller:
            before = self._restart(new_score(), start_s)
            self._caller = _Caller(since_s=start_s + self._offset_s)
        return before + self.process(heard.tone, heard.is_in_doubt)

    def process(self, tone: Tone, in_doubt: bool = False) -> list[Event]:
        """The utterance with its score, and the events around it.

        While it is `in_doubt` whether this is the caller, an alert waits for `release`.
        """
        utterance, caller = tone.utterance, self._caller
        start_s, end_s = utterance.start + self._offset_s, utterance.end + self._offset_s
        faded = self._score.at(start_s) + caller.cues.at(start_s)
        tone_score = self._score.add(tone, start_s, end_s)
        score = tone_score + caller.cues.at(end_s)
        caller.recent.append((end_s, tone_score))
        before = [] if in_doubt else self.release()
        after: list[Event] = []
        if faded <= RELEASE and score > faded:
            before += self._end(utterance.start, AlertEndReason.LAPSED)
        elif score <= RELEASE and caller.episode:
            # Tone cannot tell that a cold caller has calmed down.
            is_cold = caller.episode.is_by_words_alone
            after = self._end(
                utterance.end, AlertEndReason.LAPSED if is_cold else AlertEndReason.CALMED
            )
            caller.since_s = start_s
        if score >= 1 and not caller.episode:
            self._held = self._held or self._make_alert(end_s, tone_score)
            after = [] if in_doubt else self.release()
        shown, is_alerting = self._shown(score, in_doubt), bool(caller.episode)
        return [*before, structs.replace(utterance, score=shown, alerting=is_alerting), *after]

    def add_cue(self, cue: Cue, weight: float, in_doubt: bool = False) -> list[Event]:
        """It counts from when it was spoken, so an alert has the same time however late it is."""
        at_s, caller = cue.at + self._offset_s, self._caller
        before, after = list[Event](), list[Event]()
        if not caller.recent or at_s > caller.recent[-1][0]:  # it came as text, with no utterance
            caller.recent.append((at_s, tone_score := self._score.at(at_s)))
            if tone_score + caller.cues.at(at_s) <= RELEASE:
                before = self._end(cue.start, AlertEndReason.LAPSED)
        if weight and at_s >= caller.since_s:
            added = caller.cues.add(cue.kind, weight, cue.start + self._offset_s, at_s)
            cue = structs.replace(cue, added=added)
            if caller.episode:
                caller.cues.mark_alerted(at_s)
            elif crossing := self._first_crossing(at_s):
                alert = self._make_alert(*crossing)
                if crossing[0] > self._until_s:  # that is past the end of this stream
                    alert = structs.replace(alert, at=cue.at)
                self._held = self._held or alert
                after = [] if in_doubt else self.release()
        now_s, tone_score = caller.recent[-1]
        score = self._shown(tone_score + caller.cues.at(now_s), in_doubt)
        return [*before, structs.replace(cue, score=score), *after]

    def release(self) -> list[Event]:
        """Any alert that was held back."""
        held, self._held = self._held, None
        if held is None:
            return []
        self._caller.episode = held
        self._caller.cues.mark_alerted(held.at + self._offset_s)
        return [held]

    def _first_crossing(self, from_s: float) -> tuple[float, float] | None:
        """A time at which the score was 1 or more, and the tone's part of it."""
        caller = self._caller
        moments = [moment for moment in caller.recent if moment[0] >= from_s]
        if len(moments) == MOST_RECENT:  # the cue is so late that its tone has been forgotten
            moments.insert(0, (from_s, 0.0))
        return next((m for m in moments if m[1] + caller.cues.at(m[0]) >= 1), None)

    def _shown(self, score: float, in_doubt: bool) -> float:
        """Rounded down, so that 1 is an alert."""
        most = MOST_IN_DOUBT if in_doubt and not self._caller.episode else score
        return float(min(score, most) * 10**DECIMALS // 1 / 10**DECIMALS)

    def _restart(self, score: Score, now_s: float) -> list[Event]:
        self._score, self._held = score, None
        self._caller.recent.clear()
        return self._end(now_s, AlertEndReason.LAPSED)

    def _end(self, at_s: float, reason: AlertEndReason) -> list[Event]:
        if not self._caller.episode:
            return []
        self._caller.episode, self._caller.since_s = None, at_s + self._offset_s
        return [AlertEnd(at=at_s, reason=reason)]

    def _make_alert(self, at_s: float, tone_score: float) -> Alert:
        offset_s, cues = self._offset_s, self._caller.cues.counted(at_s)
        has_tone = tone_score >= LEAST_TONE or self._caller.cues.at(at_s) < 1
        heard = [piece for piece in self._score.evidence if has_tone and piece.end_s <= at_s]
        parts = [describe(heard, offset_s)] if heard else ["a tense voice"] * has_tone
        *others, last = parts + describe_cues(cues, offset_s)
        start_s = min([piece.start_s for piece in heard] + [cue.start_s for cue in cues])
        return Alert(
            rule=self._score.name,
            emotion=leading_emotion(heard) if heard else ANGER,
            start=round(max(start_s - offset_s, 0.0), DECIMALS),
            at=round(at_s - offset_s, DECIMALS),
            text=f"heard {', '.join(others)}, and {last}" if others else f"heard {last}",
            evidence=(TONE,) * has_tone + (WORDS,) * bool(cues),
            cues=tuple(dict.fromkeys(cue.kind for cue in cues)),
        )
