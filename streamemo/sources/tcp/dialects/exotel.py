"""Exotel's streams, which are 16-bit PCM whatever their `encoding` says."""

from typing import Any

from streamemo.audio.formats import Format
from streamemo.sources.options import G711
from streamemo.sources.tcp.dialects.greeting import Greeting, parties_of, start_of


def greet(message: dict[str, Any]) -> Greeting | None:
    start = start_of(message)
    if "call_sid" not in start:
        return None
    sample_rate = int((start.get("media_format") or {}).get("sample_rate", 8000))
    parameters = parties_of(start) | (start.get("custom_parameters") or {})
    return Greeting(Format("s16le", sample_rate), start["call_sid"], parameters, lookalikes=G711)
