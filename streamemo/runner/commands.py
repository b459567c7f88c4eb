"""What passes between the runner and a worker. The runner decides, and the worker obeys."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import msgspec

from streamemo.audio.formats import Format
from streamemo.clips import Clip
from streamemo.events import Event
from streamemo.model.model import Model
from streamemo.monitor.alert_rule import AlertRule, NamedRule
from streamemo.monitor.alerts import Heard
from streamemo.sources.frames import Audio, Close, Gap, Note, Reformat, StreamMessage, Unread
from streamemo.status import Meter
from streamemo.transcript import Sentence
from streamemo.words.passages import Passage


@dataclass(frozen=True)
class AnalysisSettings:
    """What every stream of a run is analysed with."""

    model: Model
    model_name: str
    alert: AlertRule | None = None
    analyse_agents: bool = False
    clip_lifetime_s: float | None = None  # with None, no audio is kept
    review_share: float | None = None  # of streams with no alert; with None, nothing is offered
    on_heard: Callable[[str, Heard], object] | None = None  # with a stream's name; needs no worker
    has_words: bool = False

    def __post_init__(self) -> None:
        if self.alert:
            self.alert.require(self.model.emotions)


class Treatment(Enum):
    """What is done with a stream's audio."""

    ANALYSE = auto()
    COUNT_UNANALYSED = auto()
    LEAVE_OUT = auto()  # on purpose, so its time does not count as unanalysed


class Predecessor(msgspec.Struct, array_like=True):
    """The stream in which a caller was last heard, `pause_s` ago."""

    stream: int
    pause_s: float
    is_certain: bool  # to be the same caller


class IgnoreEcho(StreamMessage):
    """For a caller: ignore the echo of this agent's stream, which began `lead_s` earlier."""

    agent: int
    lead_s: float


class Start(StreamMessage):
    name: str
    source: str
    format: Format
    treatment: Treatment = Treatment.ANALYSE
    note: str | None = None  # why it is not analysed, if that is for good
    role: str | None = None
    patience_s: float | None = None
    predecessor: Predecessor | None = None
    restart_at: Meter | None = None  # how far it had come in a worker that died
    may_be_agent: bool = False  # so none of its audio is kept, even if it is analysed
    can_wait: bool = False  # for its words, since nobody is on the line
    rule: NamedRule = msgspec.field(default_factory=NamedRule)


class SetTreatment(StreamMessage):
    treatment: Treatment


class SetRule(StreamMessage):
    rule: NamedRule


class MayBeAgent(StreamMessage):
    """Another side has joined its call, and nothing says that this one is the caller."""


class Shed(StreamMessage):
    """While a stream is shed, its audio is skipped whatever its treatment."""

    is_shed: bool


class ResetBaseline(StreamMessage):
    pass


class Forget(StreamMessage):
    """A stream that was closed for now will not be resumed."""


class Transcribed(StreamMessage):
    """The answer to a passage."""

    spans: list[tuple[float, float]]
    sentences: list[Sentence]
    problem: str | None = None  # why it was skipped


Command = (
    Start
    | SetTreatment
    | IgnoreEcho
    | MayBeAgent
    | SetRule
    | Shed
    | ResetBaseline
    | Forget
    | Transcribed
    | Audio
    | Reformat
    | Gap
    | Unread
    | Close
    | Note
)


class Batch(msgspec.Struct, array_like=True):
    commands: list[Command]
    now_s: float  # everything that had arrived by this time is in `commands`
    urgent: list[Command] = []  # obeyed first, without changing the order of the others


class Results(msgspec.Struct, array_like=True):
    events: list[tuple[int, Event]]  # each with its stream's number
    meters: dict[int, Meter]  # of every stream that the worker still has
    clips: list[Clip] = []
    passages: list[tuple[int, Passage]] = []  # each with its stream's number
