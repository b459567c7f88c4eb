"""Plivo's audio streams: Twilio's shape, with the user's parameters in one string."""

import re
from typing import Any

from streamemo.sources.tcp.dialects.greeting import (
    Greeting,
    other_byte_order,
    start_of,
    stated_format,
)


def greet(message: dict[str, Any]) -> Greeting | None:
    start = start_of(message)
    if "callId" not in start or not (stated := start.get("mediaFormat")):
        return None
    audio_format = stated_format(stated.get("encoding"), stated.get("sampleRate"))
    # Such as `role=caller;call=42`, or `{X-PH-role: caller}`.
    headers = str(message.get("extra_headers") or start.get("extra_headers") or "")[:2000]
    pairs = re.findall(
        r"""(\w+)["']?\s*[=:]\s*["']?([^;"'}=]*?)["']?(?=[;}]|,[^,=:]*[=:]|$)""", headers
    )
    return Greeting(
        audio_format,
        start["callId"],
        dict(pairs) | (start.get("customParameters") or {}),
        lookalikes=other_byte_order(audio_format),
        tracks=start.get("tracks"),
    )
