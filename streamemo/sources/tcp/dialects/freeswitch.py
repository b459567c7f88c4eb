"""FreeSWITCH's mod_audio_stream: perhaps one message in the user's own words, then bare PCM.

It states no format, so it has no greeting, and the URL must give the rate.
"""

from typing import Any

from streamemo.sources.tcp.dialects.greeting import without


def identify(message: dict[str, Any]) -> tuple[object, dict[str, Any]] | None:
    """The call's id and the user's parameters, unless it is some other sender's message."""
    return (message.get("uuid"), without(message, "uuid")) if message.get("event") is None else None
