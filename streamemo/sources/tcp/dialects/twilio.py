"""Twilio's Media Streams."""

from typing import Any

from streamemo.audio.formats import Format
from streamemo.sources.tcp.dialects.greeting import (
    Greeting,
    other_byte_order,
    start_of,
    stated_format,
)

_FIELDS = {"accountSid", "streamSid", "callSid", "tracks", "customParameters"}


def greet(message: dict[str, Any]) -> Greeting | None:
    start = start_of(message)
    if stated := start.get("mediaFormat"):
        audio_format = stated_format(stated.get("encoding"), stated.get("sampleRate"))
    elif "callSid" in start and start.keys() <= _FIELDS:
        audio_format = Format("mulaw", 8000)  # the only one that Twilio sends
    else:
        return None
    return Greeting(
        audio_format,
        start.get("callSid"),
        start.get("customParameters") or {},
        int((stated or {}).get("channels", 1)),
        other_byte_order(audio_format),
        start.get("tracks"),
    )
