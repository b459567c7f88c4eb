"""Where events go, and how they are read back."""

from collections.abc import Callable, Sequence
from typing import Protocol

from streamemo.events import Event

Notify = Callable[[str, str], None]  # publishes a notice: its kind and message


class Sink(Protocol):
    def write(self, events: Sequence[Event]) -> None:
        """Called by one thread at a time. It must do no I/O of its own: see `Outbox`."""

    def close(self) -> None:
        """Deliver what can still be delivered."""
