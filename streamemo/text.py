"""Text for people: outside text made harmless, and times made readable."""

import re


def printable(text: str) -> str:
    """Replace what a terminal would obey or hide (escapes, newlines, bidi marks) with `?`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "?" for char in text)


def encodable(text: str) -> str:
    """File names need not be valid Unicode, but the log is UTF-8."""
    return text.encode(errors="replace").decode()


def clock(seconds: float) -> str:
    """`1:05` or `2:01:05`."""
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def count(number: int, noun: str) -> str:
    """`1 call` or `2,000 calls`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_url(text: str) -> bool:
    """Whether a name that was typed or logged is an address on the network, and not a path."""
    return "://" in text


def without_credentials(address: str) -> str:
    """An address, however malformed, less any USER:PASSWORD@ and any query."""
    return re.sub(r"^(\w+:/+)?.*:.*@|^(\w+:/+).*@", r"\1\2", address, flags=re.S).partition("?")[0]
