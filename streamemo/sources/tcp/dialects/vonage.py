"""Vonage's WebSockets: one message, with the user's headers beside its own, and then bare PCM."""

from typing import Any

from streamemo.sources.tcp.dialects.greeting import Greeting, stated_format, without


def greet(message: dict[str, Any]) -> Greeting | None:
    if message.get("event") != "websocket:connected":
        return None
    parameters = without(message, "event", "content-type", "uuid")
    return Greeting(
        stated_format(message.get("content-type"), None), message.get("uuid"), parameters
    )
