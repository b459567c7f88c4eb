"""How each vendor begins a WebSocket call. A module's `greet` knows its own first message."""

from typing import Any

from streamemo.sources.tcp.dialects import (
    asterisk,
    exotel,
    jambonz,
    plivo,
    telnyx,
    twilio,
    vonage,
)
from streamemo.sources.tcp.dialects.greeting import Greeting

NAMES = "Genesys, Twilio, Telnyx, Exotel, Plivo, Vonage, jambonz, Asterisk or FreeSWITCH"
_DIALECTS = (asterisk, vonage, jambonz, plivo, exotel, telnyx, twilio)


def greet(message: dict[str, Any]) -> Greeting | None:
    """Raises SourceError for a greeting whose audio cannot be decoded."""
    return next(filter(None, (dialect.greet(message) for dialect in _DIALECTS)), None)
