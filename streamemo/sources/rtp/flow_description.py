"""What is known about an RTP flow besides its packets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamemo.sources.rtp.payloads import Payload


class Dialog:
    """The SIP dialog that set a flow up."""

    has_ended = False


@dataclass(frozen=True)
class FlowDescription:
    payloads: Mapping[int, Payload] = field(default_factory=dict)
    call: str | None = None
    roles: tuple[str, ...] = ()
    encrypted: bool = False
    dialog: Dialog | None = None
    side: int | None = None  # whose voice it is, as a place in `--roles`
    parameters: Mapping[str, str] = field(default_factory=dict)
    speakers: tuple[object, ...] = ()  # the people in it, if the signalling gives them

    @property
    def is_up(self) -> bool:
        """Whether signalling says that the call goes on, so that silence is only a hold."""
        return self.dialog is not None and not self.dialog.has_ended

    @property
    def has_ended(self) -> bool:
        return self.dialog is not None and self.dialog.has_ended

    def is_other_voice(self, other: FlowDescription) -> bool:
        is_known = self.speakers and other.speakers
        return self.roles != other.roles or bool(
            is_known and set(self.speakers) != set(other.speakers)
        )
