"""What a report says of each call: how much trouble it had, and how it began and ended."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from streamemo.calls.call_record import CallPart, CallRecord
from streamemo.calls.stream_record import StreamRecord
from streamemo.calls.unanalysed_time import NOTABLE_S
from streamemo.events import ANGER, MIXED, NEUTRAL, UNCERTAIN, EndReason
from streamemo.tags import Tags

N_MOOD_UTTERANCES = 3
UNKNOWN, NO_SPEECH = "unknown", "no speech"
_CALM = (NEUTRAL, "happiness")
_CUT_SHORT = (EndReason.SHUTDOWN, EndReason.ERROR, EndReason.CONNECTION_LOST)


class Outcome(StrEnum):
    NO_ALERT = "no alert"
    CALMED = "calmed down"  # the episode ended
    CALMING = "calming"  # its last utterances were calm, but too few to end the episode
    NOT_CALMED = "did not calm down"
    STILL_OPEN = "alert still open"  # its last utterances were neither, or may be the agent's
    UNKNOWN = UNKNOWN  # its end was not analysed or, if it has no alert, some other part


class Analysed(StrEnum):
    FULLY = "fully"
    PARTLY = "partly"
    NOT = "not"


@dataclass(slots=True)
class Summary:
    call: CallRecord
    began: datetime | None  # in local time
    tags: Tags
    duration_s: float
    n_alerts: int
    watched: tuple[str, ...]  # the emotions that its alert watched for
    watched_s: float
    unanalysed_s: float
    analysed: Analysed
    opening: str  # the emotion of its first utterances
    closing: str
    outcome: Outcome
    cues: Counter[str] | None

    @property
    def trouble(self) -> tuple[int, int, float, bool, float]:
        is_incomplete = self.analysed is not Analysed.FULLY
        n_cues = self.cues.total() if self.cues else 0
        return self.n_alerts, n_cues, self.watched_s, is_incomplete, self.unanalysed_s

    @property
    def problems(self) -> list[str]:
        """Why it was not analysed in full."""
        return _problems(self.call) + ["no caller's side"] * self.call.is_left_out

    @property
    def first_alert_s(self) -> float | None:
        parts = (part for side in self.call.sides.values() for part in side)
        return min(
            (p.offset_s + alert.at for p in parts for alert in p.stream.alerts), default=None
        )


def summarise(calls: Sequence[CallRecord]) -> list[Summary]:
    """Logs of release 0.1.0 name the rule only in alerts, so there the commonest stands for all."""
    rules = Counter(
        alert.rule
        for call in calls
        for stream in call.streams
        for alert in stream.alerts
        if not stream.alert_emotions
    )
    usual_rule = max(rules, key=rules.__getitem__, default=ANGER)
    return [_summary(call, usual_rule) for call in calls]


def _summary(call: CallRecord, usual_rule: str) -> Summary:
    watched = call.streams[0].alert_emotions or _emotions_of_rule(
        next((alert.rule for stream in call.streams for alert in stream.alerts), usual_rule)
    )
    sides = call.wanted_sides
    if len(sides) > 1:
        sides.sort(key=lambda side: _side_trouble(side, watched), reverse=True)
    streams = [part.stream for part in sides[0]] if sides else []
    emotions = (
        streams[0].emotions if len(streams) == 1 else [e for s in streams for e in s.emotions]
    )
    n_alerts, unanalysed_s, began = call.n_alerts, call.unanalysed_s, call.began
    analysed = Analysed.FULLY
    if not sides or unanalysed_s >= NOTABLE_S or _problems(call):
        has_speech = any(stream.emotions for stream in call.streams)
        analysed = Analysed.PARTLY if has_speech else Analysed.NOT

    opening = closing = NO_SPEECH if analysed is Analysed.FULLY else UNKNOWN
    if emotions:
        opening = _mood(emotions[:N_MOOD_UTTERANCES], watched)
        closing = _mood(emotions[: -N_MOOD_UTTERANCES - 1 : -1], watched)
    if emotions and analysed is not Analysed.FULLY:
        opening = UNKNOWN if _misses_opening(streams[0]) else opening
        closing = UNKNOWN if _ending(call) or streams[-1].coverage.warning else closing
    if n_alerts:
        outcome = _outcome(streams, emotions, closing, watched)
    else:
        outcome = Outcome.NO_ALERT if analysed is Analysed.FULLY else Outcome.UNKNOWN
    return Summary(
        call,
        began and began.astimezone(),
        call.tags,
        call.duration_s,
        n_alerts,
        watched,
        call.time_of(watched),
        unanalysed_s,
        analysed,
        opening,
        closing,
        outcome,
        call.cues,
    )


def _emotions_of_rule(rule: str) -> tuple[str, ...]:
    """From a name such as `fear+sadness>=3.5s/30s`."""
    emotions, _, limit = rule.partition(">=")
    return tuple(emotions.split("+")) if "s/" in limit else (ANGER,)


def _side_trouble(side: list[CallPart], watched: tuple[str, ...]) -> tuple[int, float, int]:
    streams = [part.stream for part in side]
    return (
        sum(len(stream.alerts) for stream in streams),
        sum(stream.time_of(watched) for stream in streams),
        sum(len(stream.emotions) for stream in streams),
    )


def _problems(call: CallRecord) -> list[str]:
    found = [stream.coverage.warning for stream in call.streams]
    found.append(_ending(call))
    found += ["words skipped" for stream in call.streams if stream.lacks_words]
    found += ["it began before these logs" for stream in call.streams if stream.lacks_start]
    return list(dict.fromkeys(filter(None, found)))


def _ending(call: CallRecord) -> str:
    """How the analysis stopped before the call did, if it did."""
    for side in call.sides.values():
        last = side[-1].stream
        if last.is_analysed and last.end is None:
            return "unfinished"
        if last.is_analysed and last.end and last.end.reason in _CUT_SHORT:
            return "monitor stopped" if last.end.reason == EndReason.SHUTDOWN else "cut off"
    return ""


def _misses_opening(stream: StreamRecord) -> bool:
    gaps = stream.coverage.spans(stream.position_s)
    is_late = bool(gaps) and gaps[0][0] <= (stream.times[0] if stream.times else gaps[0][0])
    return is_late or stream.lacks_start


def _mood(emotions: list[str], watched: tuple[str, ...]) -> str:
    """The commonest that is certain. A tie goes to one that is watched, and then to the first."""
    certain = [emotion for emotion in emotions if emotion != UNCERTAIN] or emotions
    if certain.count(certain[0]) > len(certain) / 2:
        return certain[0]
    return max(certain, key=lambda emotion: (certain.count(emotion), emotion in watched))


def _outcome(
    streams: list[StreamRecord], emotions: list[str], closing: str, watched: tuple[str, ...]
) -> Outcome:
    if closing in (UNKNOWN, NO_SPEECH):
        return Outcome.UNKNOWN
    last = next(stream for stream in reversed(streams) if stream.emotions)
    if closing in watched:
        return Outcome.NOT_CALMED
    if any(stream.alerts[-1].is_by_words_alone for stream in streams if stream.alerts):
        return Outcome.UNKNOWN  # a calm voice says nothing of a caller who never raised it
    if last.alerted_at_s is None:
        return Outcome.CALMED
    # In a mixed channel, the last words are as likely to be the agent's.
    is_calm = set(emotions[-2:]) <= set(_CALM) and last.first.role != MIXED
    return Outcome.CALMING if is_calm else Outcome.STILL_OPEN
