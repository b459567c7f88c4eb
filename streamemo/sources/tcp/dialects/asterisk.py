"""Asterisk's chan_websocket: one message, as words or as JSON, and then bare audio."""

from typing import Any

from streamemo.audio.formats import COMPRESSED_RATES, Format
from streamemo.errors import SourceError
from streamemo.sources.tcp.dialects.greeting import Greeting

START = "MEDIA_START"
_ITS_OWN = ("MEDIA_WEBSOCKET_", "DIALEDPEERNUMBER")  # variables that would make useless tags
_FORMATS = {
    **{"ulaw": Format("mulaw", 8000), "alaw": Format("alaw", 8000)},
    **{"slin": Format("s16le", 8000), "slin44": Format("s16le", 44100)},
    **{f"slin{khz}": Format("s16le", 1000 * khz) for khz in (12, 16, 24, 32, 48, 96, 192)},
    **{codec: Format(codec, rate) for codec, rate in COMPRESSED_RATES.items()},
}


def parse_words(text: str) -> dict[str, Any]:
    """`MEDIA_START format:ulaw …`, as its JSON form has it."""
    event, *words = text.split()
    return {"event": event} | {key: value for key, _, value in (w.partition(":") for w in words)}


def greet(message: dict[str, Any]) -> Greeting | None:
    if message.get("event") != START:
        return None
    name = str(message.get("format"))
    if name not in _FORMATS:
        raise SourceError(f"the format {name[:40]!r} is not supported")
    call = message.get("channel_id") or message.get("connection_id")
    variables = message.get("channel_variables") or {}
    variables = {name: text for name, text in variables.items() if not name.startswith(_ITS_OWN)}
    # Older versions send only a `connection_id`, which is the name of a section in their settings.
    return Greeting(_FORMATS[name], call, variables, id_is_shared=not message.get("channel_id"))
