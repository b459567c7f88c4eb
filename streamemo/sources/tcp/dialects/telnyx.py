"""Telnyx's media streaming: Twilio's shape in snake case, in the call's own codec."""

from typing import Any

from streamemo.audio.formats import COMPRESSED_RATES
from streamemo.sources.tcp.dialects.greeting import (
    Greeting,
    other_byte_order,
    parties_of,
    start_of,
    stated_format,
)


def greet(message: dict[str, Any]) -> Greeting | None:
    start = start_of(message)
    if not (stated := start.get("media_format")):
        return None
    audio_format = stated_format(stated.get("encoding"), stated.get("sample_rate"))
    return Greeting(
        audio_format,
        start.get("call_control_id"),
        parties_of(start) | (start.get("custom_parameters") or {}),
        1 if audio_format.codec in COMPRESSED_RATES else int(stated.get("channels", 1)),
        other_byte_order(audio_format),
    )
