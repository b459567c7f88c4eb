"""What a sender's first message says about its call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamemo.audio.formats import COMPRESSED_RATES, Format
from streamemo.errors import SourceError

_CODECS = {
    **dict.fromkeys(["mulaw", "ulaw", "pcmu"], "mulaw"),
    **dict.fromkeys(["alaw", "pcma"], "alaw"),
    **{"l16": "s16le", "g722": "g722", "opus": "opus"},
}


@dataclass(frozen=True)
class Greeting:
    format: Format
    call: object = None
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the user's own
    n_channels: int | None = 1  # None leaves it to the URL
    lookalikes: tuple[str, ...] = ()  # codecs that the sender has been known to mean instead
    tracks: object = None  # the names of those that will be sent, if it says
    id_is_shared: bool = False  # by all of the sender's calls
    voices: str | None = None  # "own" or "mixed", if it says whose its one channel holds


def start_of(message: dict[str, Any]) -> dict[str, Any]:
    """The details in a `start` message, as Twilio and those who copy it send them."""
    start = message.get("start") if message.get("event") == "start" else None
    return start if isinstance(start, dict) else {}


def parties_of(start: dict[str, Any]) -> dict[str, Any]:
    return {name: start[name] for name in ("from", "to") if name in start}


def without(message: dict[str, Any], *own_fields: str) -> dict[str, Any]:
    """The user's parameters, where they come among the sender's own fields."""
    return {name: value for name, value in message.items() if name not in own_fields}


def stated_format(encoding: object, sample_rate: Any) -> Format:
    """From a name such as `PCMA` or `audio/x-l16;rate=16000`."""
    name, _, rate = str(encoding).lower().replace(" ", "").partition(";rate=")
    codec = _CODECS.get(name.removeprefix("audio/").removeprefix("x-"))
    if codec is None:
        raise SourceError(f"the encoding {str(encoding)[:40]!r} is not supported")
    sample_rate = COMPRESSED_RATES.get(codec) or sample_rate or rate
    if not sample_rate and codec == "s16le":
        raise SourceError("its PCM does not state a sample rate")
    return Format(codec, int(sample_rate or 8000))


def other_byte_order(audio_format: Format) -> tuple[str, ...]:
    """L16 is big-endian by its standard, and little-endian as most WebSocket senders write it."""
    return ("s16be",) * (audio_format.codec == "s16le")
