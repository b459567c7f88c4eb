"""What the monitor reports, and its JSON form. `docs/events.md` describes each field."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum, auto
from typing import Annotated, Self

import msgspec

VERSION = 1
UNCERTAIN = "uncertain"
ANGER, NEUTRAL = "anger", "neutral"
EMOTIONS = (ANGER, "boredom", "disgust", "fear", "happiness", NEUTRAL, "sadness", "surprise")
CALLER, AGENT, MIXED = "caller", "agent", "mixed"
TONE, WORDS = "tone", "words"  # what an alert may rest on
CUE_KINDS = ("manager", "cancel", "legal", "abuse", "angry")  # users may add their own
LONGEST_HOLD_S = 1800.0  # a caller who is heard again any later is making another call
UNSTATED_EPISODE_S = 10.0  # logs of release 0.1.0 do not say when an alert's episode began

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Moment = Annotated[datetime, msgspec.Meta(tz=True)]
YEARS = range(1971, 3000)  # others overflow as local times


class _OpenEnum(StrEnum):
    """A later release may add values, so one that is not listed is kept as it is."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        member = str.__new__(cls, value)
        member._name_ = member._value_ = str(value)
        return member

    def __repr__(self) -> str:
        return repr(self.value)


class NoticeKind(_OpenEnum):
    """What a notice is about."""

    SOURCE_ERROR = auto()
    TRUNCATED = auto()
    NO_AUDIO = auto()
    ENCRYPTED = auto()
    BAD_MESSAGE = auto()
    INVALID_SAMPLES = auto()
    STREAM_ERROR = auto()
    UNKNOWN_PAYLOAD = auto()
    UNKNOWN_FORMAT = auto()
    WRONG_FORMAT = auto()
    NO_SPEECH = auto()
    BACKGROUND_TALK = auto()
    ROLES_UNKNOWN = auto()
    UNKNOWN_ROLE = auto()
    SILENT_MICROPHONE = auto()
    DEVICE_LOST = auto()
    REFUSED = auto()
    STREAM_LIMIT = auto()
    MESSAGE_LIMIT = auto()
    IDLE = auto()
    OVERLOAD = auto()
    AUDIO_DROPPED = auto()
    RESUMED = auto()
    WORKER_CRASHED = auto()
    WEBHOOK_DOWN = auto()
    WEBHOOK_UP = auto()
    WEBHOOK_FAILED = auto()
    BROKER_DOWN = auto()
    BROKER_UP = auto()
    EVENTS_DROPPED = auto()
    BASELINE_RESET = auto()
    NO_ALERTS = auto()
    UNTAGGED = auto()
    TAG_LIMIT = auto()
    CALL_LIST_ERROR = auto()
    CLIPS_STOPPED = auto()
    CLIPS_RESUMED = auto()
    CONSOLE_ERROR = auto()
    RULES_CHANGED = auto()
    RULES_ERROR = auto()
    WORDS_SKIPPED = auto()
    WORDS_WITHHELD = auto()
    WORDS_OVERLOAD = auto()
    WORDS_DOWN = auto()
    WORDS_UP = auto()
    WORDS_OFF = auto()
    NODE_LOST = auto()
    NODE_BACK = auto()
    READING = auto()


UNHEARD_WORDS = (NoticeKind.WORDS_SKIPPED, NoticeKind.WORDS_WITHHELD)


class EndReason(_OpenEnum):
    """Why a stream ended."""

    END_OF_INPUT = auto()
    HANGUP = auto()
    BYE = auto()
    IDLE = auto()
    CONNECTION_LOST = auto()
    FORMAT_CHANGED = auto()
    ROLE_CHANGED = auto()
    SHUTDOWN = auto()
    ERROR = auto()


class AlertEndReason(_OpenEnum):
    """Why an episode ended."""

    CALMED = auto()
    LAPSED = auto()


class ReviewKind(_OpenEnum):
    """Why a stream with no alert is offered for review."""

    NEAR_MISS = auto()
    SAMPLE = auto()


class Review(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The moment at which a stream with no alert came closest to one."""

    kind: ReviewKind
    at: Seconds
    score: Annotated[float, msgspec.Meta(ge=0)]
    clip: str | None = None
    clip_start: Seconds | None = None


class File(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The recording or capture on disk that an event is about."""

    url: str
    digest: str  # of its size and its ends, to tell it from another that has had its name
    stream: int | None = None  # which of its streams this is, from 1


class _Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """The fields that `listen` stamps on each event. A bare `Monitor` leaves them None."""

    v: int = msgspec.field(default_factory=lambda: VERSION)  # a plain default would be omitted
    time: Moment | None = None
    stream: str | None = None
    call: str | None = None
    role: str | None = None
    node: str | None = None
    id: str | None = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def to_json(self) -> bytes:
        return _encoder.encode(self)


class TaggedEvent(_Event, frozen=True, kw_only=True):
    """One that says whose call it is about."""

    tags: dict[str, str] = {}
    recording_url: str | None = None


class RuledEvent(TaggedEvent, frozen=True, kw_only=True):
    """One that says which rule of a rules file its stream was under, if any."""

    rule_name: str | None = None
    sensitivity: Annotated[float, msgspec.Meta(gt=0)] | None = None


class StreamStart(RuledEvent, frozen=True, kw_only=True, tag="stream_start"):
    """A stream opened."""

    source: str
    codec: str
    sample_rate: int
    model: str
    priors: dict[str, Share]
    analysed: bool
    note: str | None = None
    continues: str | None = None
    offset: Seconds | None = None
    alert_emotions: tuple[str, ...] | None = None  # logs of release 0.1.0 do not have it
    began: Moment | None = None
    file: File | None = None


class Utterance(_Event, frozen=True, kw_only=True, tag="utterance"):
    """A stretch of speech, and how it sounded."""

    start: Seconds
    end: Seconds
    emotion: str
    confidence: Share
    probabilities: dict[str, Share]
    baseline_ready: bool | None = None
    baseline_progress: Share | None = None
    score: Annotated[float, msgspec.Meta(ge=0)] | None = None  # logs of 0.1.0 do not have it
    alerting: bool = False
    loss: Share = 0.0

    @property
    def utterance_id(self) -> int:
        """Unique within its stream. It is the start in milliseconds, so every log has it."""
        return round(self.start * 1000)

    @property
    def best_guess(self) -> str:
        """The likeliest emotion, even when `emotion` is uncertain."""
        return max(self.probabilities, key=self.probabilities.__getitem__, default=self.emotion)

    def chance_of(self, emotions: Iterable[str]) -> float:
        """The probability that it is any of these."""
        return sum([self.probabilities.get(emotion, 0.0) for emotion in emotions])


class Cue(_Event, frozen=True, kw_only=True, tag="cue"):
    """The caller said something of this kind. It never has the words themselves."""

    kind: str
    start: Seconds
    at: Seconds
    score: Annotated[float, msgspec.Meta(ge=0)] | None = None  # the running score, with it
    added: Annotated[float, msgspec.Meta(ge=0)] = 0.0


class Alert(RuledEvent, frozen=True, kw_only=True, tag="alert"):
    """The caller's tone, words or both need a person."""

    rule: str
    emotion: str
    start: Seconds | None = None  # logs of release 0.1.0 do not have it
    at: Seconds
    text: str
    evidence: tuple[str, ...] = ()  # logs of release 0.1.0 do not have it
    cues: tuple[str, ...] = ()
    severity: str | None = None
    clip: str | None = None  # the name of its file
    clip_start: Seconds | None = None

    @property
    def is_by_words_alone(self) -> bool:
        return self.evidence == (WORDS,)

    @property
    def text_with_rule(self) -> str:
        facts = (
            self.rule_name and f"rule {self.rule_name}",
            self.severity and f"{self.severity} severity",
        )
        return f"{self.text} ({', '.join(filter(None, facts))})" if any(facts) else self.text

    @property
    def episode_start(self) -> float:
        return max(self.at - UNSTATED_EPISODE_S, 0) if self.start is None else self.start


class AlertEnd(_Event, frozen=True, kw_only=True, tag="alert_end"):
    """The episode that an alert began is over. It has that alert's `id`."""

    at: Seconds
    reason: AlertEndReason = msgspec.field(default_factory=lambda: AlertEndReason.CALMED)


class StreamEnd(RuledEvent, frozen=True, kw_only=True, tag="stream_end"):
    """A stream closed."""

    duration: Seconds
    reason: EndReason
    speech_time: Seconds
    emotion_time: dict[str, Seconds]
    alerts: int
    lost_packets: int
    unanalysed_time: Seconds | None = None  # logs of release 0.1.0 do not have it
    untranscribed_time: Seconds | None = None  # of speech; None if words were off
    file_streams: int | None = None  # how many its file had, if it is among the last to close
    review: Review | None = None


class Notice(TaggedEvent, frozen=True, kw_only=True, tag="notice"):
    """Something that the operator should know, about one stream or the whole process."""

    kind: NoticeKind
    message: str
    at: Seconds | None = None
    traceback: str | None = None
    began: Moment | None = None
    file: File | None = None


Event = StreamStart | Utterance | Cue | Alert | AlertEnd | StreamEnd | Notice

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


class _SkimmedUtterance(Utterance, frozen=True, kw_only=True, tag="utterance"):
    probabilities: msgspec.Raw  # type: ignore[assignment]


_skimmer: msgspec.json.Decoder[Event] = msgspec.json.Decoder(
    StreamStart | _SkimmedUtterance | Cue | Alert | AlertEnd | StreamEnd | Notice
)


class NewerEvent(ValueError):
    """Its fields may have meanings that this release does not know."""


class _Versioned(msgspec.Struct):
    v: int = VERSION


def parse_event(line: bytes | str) -> Event:
    """Read one line of a log. Raises ValueError if it is not an event that this release reads."""
    try:
        return parse_events([line])[0]
    except msgspec.ValidationError:
        _check_version(msgspec.json.decode(line, type=_Versioned).v)
        raise


def parse_events(lines: Iterable[bytes | str], skim: bool = False) -> list[Event]:
    """Raises ValueError if any is not an event. To `skim` is to leave `probabilities` unread."""
    events = list(map((_skimmer if skim else _decoder).decode, lines))
    _check_version(max([event.v for event in events], default=VERSION))
    times = [event.time for event in events]
    times += [began_of(event) for event in events if not isinstance(event, Utterance)]
    for year in {time.year for time in times if time}:
        if year not in YEARS:
            raise ValueError(f"its time is in the year {year}")
    return events


def began_of(event: Event) -> datetime | None:
    """When its audio was recorded or, failing that, when it was logged."""
    return (isinstance(event, (StreamStart, Notice)) and event.began) or event.time


def run_of(event: Event) -> str:
    """The id of the run that made it, if its events name their node."""
    return event.id.rpartition("-")[0] if event.node and event.id else ""


def tags_of(event: Event) -> dict[str, str]:
    return event.tags if isinstance(event, TaggedEvent) else {}


def _check_version(version: int) -> None:
    if version > VERSION:
        raise NewerEvent(
            f"its version ({version}) is newer than this streamemo's; upgrade streamemo"
        )
