"""What all requests share: the settings, the latest picture of the floor, and the clips."""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from streamemo.console.feed import Picture
from streamemo.console.settings import Settings
from streamemo.console.throttle import Throttle

MOST_HASHES = 2  # at once; each takes a core and 64 MB


class ClipPlace(Protocol):
    def has(self, name: str) -> bool: ...

    def read(self, name: str) -> bytes | None: ...


@dataclass
class Console:
    settings: Settings
    clip_places: list[ClipPlace]
    tell: Callable[[str], None]  # on standard error
    loop: asyncio.AbstractEventLoop
    picture: Picture = field(default_factory=Picture)
    n_actions: int = 0
    is_closing: bool = False
    link_token: str | None = None
    throttle: Throttle = field(default_factory=Throttle)
    hashing: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MOST_HASHES))
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # replaced whenever it is set

    def publish(self, picture: Picture) -> None:
        self.picture = picture
        self.wake_browsers()

    def note_action(self) -> None:
        self.n_actions += 1
        self.wake_browsers()

    def wake_browsers(self) -> None:
        """From any thread."""

        def wake() -> None:
            changed, self.changed = self.changed, asyncio.Event()
            changed.set()

        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(wake)

    def new_link(self) -> str:
        """It signs in whoever follows it first."""
        self.link_token = secrets.token_urlsafe(24)
        return f"{self.settings.url}/login?token={self.link_token}"

    def has_clip(self, name: str | None) -> bool:
        return any(place.has(name or "") for place in self.clip_places)

    def read_clip(self, name: str) -> bytes | None:
        return next(filter(None, (place.read(name) for place in self.clip_places)), None)
