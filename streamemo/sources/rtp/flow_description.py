"""What is known about an RTP flow besides its packets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamemo.sources.rtp.payloads import Payload


@dataclass(eq=False)
class Dialog:
    """One call, as its SIP messages tell it."""

    began_s: float
    diallers: set[str] = field(default_factory=set)  # the tags of the side that dialled, if seen
    number: int = 1  # among the calls that have used its Call-ID
    is_recording: bool = False  # SIPREC: one side sends the voices of another call
    labels: list[str | None] = field(default_factory=list)  # of a recording's audio, in SDP's order
    n_lines: int = 0  # of audio, that its latest SDP has not refused
    has_ended: bool = False
    parties: dict[str, str] = field(default_factory=dict)  # `from` and `to`, if seen to dial


@dataclass(frozen=True)
class FlowDescription:
    payloads: Mapping[int, Payload] = field(default_factory=dict)
    call: str | None = None
    roles: tuple[str, ...] = ()
    encrypted: bool = False
    dialog: Dialog | None = None
    side: int | None = None  # whose voice it is, as a place in `--roles`
    parameters: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_up(self) -> bool:
        """Whether signalling says that the call goes on, so that silence is only a hold."""
        return self.dialog is not None and not self.dialog.has_ended

    @property
    def has_ended(self) -> bool:
        return self.dialog is not None and self.dialog.has_ended
