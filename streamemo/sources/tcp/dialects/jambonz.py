"""jambonz's `listen` verb: one message, and then bare PCM."""

from typing import Any

from streamemo.audio.formats import Format
from streamemo.sources.tcp.dialects.greeting import Greeting, without

_OWN_FIELDS = (  # all but `from`, `to` and `direction`
    "sampleRate mixType callSid parentCallSid accountSid applicationSid callId sbcCallid traceId "
    "sipStatus sipReason callStatus originatingSipIp originatingSipTrunkName localSipAddress "
    "publicIp apiBaseUrl fsSipAddress fsPublicIp metadata"
)
_CHANNELS: dict[object, int] = {"mono": 1, "mixed": 1, "stereo": 2}
_VOICES: dict[object, str] = {"mono": "own", "mixed": "mixed"}


def greet(message: dict[str, Any]) -> Greeting | None:
    if "sampleRate" not in message or not ("callSid" in message or "mixType" in message):
        return None
    metadata, mix = message.get("metadata"), message.get("mixType")
    return Greeting(
        Format("s16le", int(message["sampleRate"])),
        message.get("callSid"),
        without(message, *_OWN_FIELDS.split()) | (metadata if isinstance(metadata, dict) else {}),
        _CHANNELS.get(mix),
        voices=_VOICES.get(mix),
    )
