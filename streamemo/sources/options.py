"""What the user says about a feed, from flags or from the feed's own parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

from streamemo.audio.formats import Format, check_channels, check_rate
from streamemo.errors import SourceError
from streamemo.events import AGENT, CALLER, MIXED
from streamemo.sources.access import Access
from streamemo.sources.rtp.payloads import Payload
from streamemo.sources.sip.parties import AgentNumbers

RAW_CODECS = ("s16le", "s16be", "f32le", "mulaw", "alaw")
G711 = ("mulaw", "alaw")
# These stand where a role would, in a call that has roles. Either may be an agent.
UNNAMED = "unnamed"  # the roles leave it out
UNKNOWN = "unknown"  # it cannot be told which of them it has
SETTINGS = ("format", "rate", "channels", "role", "roles", "call")  # parameters that are not tags
MOST_PARAMETERS = 1000
MAX_STREAMS = 2000
RTP_PORTS = range(22_000, 32_000)  # above Asterisk's own, and below those that Linux hands out
ROLES = {CALLER: CALLER, "customer": CALLER, AGENT: AGENT, MIXED: MIXED}


class UnknownRole(SourceError):
    """Such a stream is not analysed, since it may be an agent's."""


@dataclass(frozen=True)
class FeedOptions:
    codec: str | None = None
    sample_rate: int | None = None
    n_channels: int = 1
    overridden_suffixes: frozenset[str] = frozenset()  # files that the three above are meant for
    roles: tuple[str, ...] = ()
    agent_numbers: AgentNumbers = field(default_factory=AgentNumbers)
    call: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)  # all that may become tags
    realtime: bool = False
    payloads: Mapping[int, Payload] = field(default_factory=dict)
    idle_s: float = 30.0
    max_streams: int = MAX_STREAMS
    rtp_ports: range = RTP_PORTS
    public_host: str | None = None  # where senders reach this machine, if it is behind NAT
    access: Access = field(default_factory=Access)

    def __post_init__(self) -> None:
        if self.codec is not None and self.codec not in RAW_CODECS:
            raise SourceError(f"unknown format {self.codec!r}: use one of {', '.join(RAW_CODECS)}")
        if self.sample_rate is not None:
            check_rate(self.sample_rate)
        check_channels(self.n_channels)

    def raw_format(self) -> Format:
        """The format of audio that has no header. A guess would give wrong emotions unseen."""
        if self.codec is None:
            raise SourceError(
                "unknown format: if it is raw audio, add "
                f"--format {'|'.join(RAW_CODECS)} --rate HZ --channels N"
            )
        if self.sample_rate is None and self.codec not in G711:
            raise SourceError(f"raw {self.codec} audio does not state its rate: add --rate HZ")
        return Format(self.codec, self.sample_rate or 8000)

    def named_format(self, suffix: str, named: Format) -> tuple[Format, int]:
        """The format and channels of a file whose extension names them."""
        if suffix not in self.overridden_suffixes:
            return named, 1
        codec = self.codec or named.codec
        n_channels = self.n_channels if codec in RAW_CODECS else 1
        return Format(codec, self.sample_rate or named.sample_rate), n_channels

    def with_parameters(self, parameters: Mapping[str, object]) -> Self:
        """Apply a URL's `format`, `rate` and `channels`, and its call parameters."""
        given = _lower_keys(parameters)
        try:
            rate = int(given["rate"]) if "rate" in given else self.sample_rate
            n_channels = int(given.get("channels", self.n_channels))
        except ValueError:
            raise SourceError("`rate` and `channels` must be whole numbers") from None
        codec = given["format"].lower() if "format" in given else self.codec
        options = replace(self, codec=codec, sample_rate=rate, n_channels=n_channels)
        return options.with_call_parameters(parameters)

    def with_call_parameters(self, parameters: Mapping[str, object]) -> Self:
        """Apply `call` and `role` or `roles`, in any letter case, and keep the others for tags."""
        given = _lower_keys(parameters)
        roles = parse_roles(given.get("roles") or given.get("role", "")) or self.roles
        others = {**self.parameters, **without_settings(parameters)}
        return replace(self, roles=roles, call=given.get("call") or self.call, parameters=others)


def without_settings(parameters: Mapping[str, object]) -> dict[str, str]:
    """As text. An object within a message is left out."""
    return {
        name: _as_text(value)
        for name, value in islice(parameters.items(), MOST_PARAMETERS)
        if name.lower() not in SETTINGS and _is_plain(value)
    }


def parse_roles(text: str) -> tuple[str, ...]:
    try:
        return tuple(ROLES[word] for word in text.lower().replace(",", " ").split())
    except KeyError as error:
        raise UnknownRole(f"unknown role {error}: use {CALLER}, {AGENT} or {MIXED}") from None


def role_of_side(roles: tuple[str, ...], side: int) -> tuple[str, ...]:
    """For a call whose sides arrive apart: the one role of that side, if the call has roles."""
    return (roles[side : side + 1] or (UNNAMED,)) if roles else ()


def _lower_keys(parameters: Mapping[str, object]) -> dict[str, str]:
    return {key.lower(): _as_text(value) for key, value in parameters.items() if value is not None}


def _is_plain(value: object) -> bool:
    values = value if isinstance(value, list) else [value]
    return all(isinstance(each, str | int | float) for each in values)


def _as_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
