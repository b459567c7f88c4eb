"""A clip's name says when it expires, so any program can enforce that. It names nobody."""

import re
import secrets
import time
from collections.abc import Iterable

BEFORE_S, AFTER_S = 20.0, 10.0  # a clip's reach, around the moment that it is of
_TIME = "%Y%m%dT%H%M%SZ"
_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{16}\.(wav|json)", re.ASCII)


def new_name(lifetime_s: float) -> str:
    return f"{_utc(time.time() + lifetime_s)}-{secrets.token_hex(8)}.wav"


def transcript_name(name: str) -> str:
    return f"{name.partition('.')[0]}.json"


def audio_name(name: str) -> str:
    return f"{name.partition('.')[0]}.wav"


def with_transcripts(names: Iterable[str]) -> list[str]:
    """A transcript never outlives its audio."""
    return [each for name in filter(is_clip, names) for each in (transcript_name(name), name)]


def is_clip(name: str) -> bool:
    """Or a clip's transcript. A log is outside text, and a folder may hold other files."""
    return bool(_NAME.fullmatch(name))


def has_expired(name: str) -> bool:
    return name < _utc(time.time())


def _utc(time_s: float) -> str:
    return time.strftime(_TIME, time.gmtime(time_s))
