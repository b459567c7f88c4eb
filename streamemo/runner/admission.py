"""The reasons for which a stream is or is not analysed, and how each is told."""

from enum import Enum, auto

from streamemo.events import AGENT, NoticeKind
from streamemo.runner.commands import Treatment
from streamemo.sources import options


class Admission(Enum):
    ANALYSED = auto()
    WAITING = auto()  # for room under --max-streams
    AGENT = auto()
    UNNAMED = auto()  # its call has roles, which leave it out
    UNKNOWN = auto()  # its call has roles, and it cannot be told which is its own


# The roles that are, or may be, an agent's.
BY_ROLE = {
    AGENT: Admission.AGENT,
    options.UNNAMED: Admission.UNNAMED,
    options.UNKNOWN: Admission.UNKNOWN,
}
TREATMENTS = {
    Admission.ANALYSED: Treatment.ANALYSE,
    Admission.WAITING: Treatment.COUNT_UNANALYSED,
    Admission.AGENT: Treatment.LEAVE_OUT,
    Admission.UNNAMED: Treatment.LEAVE_OUT,
    Admission.UNKNOWN: Treatment.COUNT_UNANALYSED,
}
# For the `note` of a `stream_start`.
START_NOTES = {
    Admission.AGENT: (
        "not analysed: EU law prohibits inferring employees' emotions (see --analyse-agents)"
    ),
    Admission.UNNAMED: "not analysed: the call's roles leave it out, so it may be an agent's",
    Admission.UNKNOWN: "not analysed: it cannot be told whether this is the caller or the agent",
}
# For a stream whose admission changes, or that starts with its audio skipped.
NOTICES = {
    Admission.ANALYSED: (NoticeKind.RESUMED, "there is room, so it is analysed from here"),
    Admission.WAITING: (
        NoticeKind.STREAM_LIMIT,
        "not analysed until there is room under --max-streams",
    ),
    Admission.UNNAMED: (NoticeKind.UNKNOWN_ROLE, START_NOTES[Admission.UNNAMED]),
    Admission.UNKNOWN: (
        NoticeKind.UNKNOWN_ROLE,
        f"{START_NOTES[Admission.UNKNOWN]}. Live RTP needs a port for each ?role=. SIPREC and "
        "captures need a party in --agent-numbers, or --roles and the call's first INVITE",
    ),
}
