"""Where events go: the log, standard error, a webhook, NATS and metrics."""

from collections.abc import Callable, Sequence
from typing import Protocol

from streamemo.events import Event, NoticeKind

Notify = Callable[[NoticeKind, str], None]  # publishes a notice: its kind and message


class Sink(Protocol):
    def write(self, events: Sequence[Event]) -> None:
        """Called by one thread at a time. It must do no I/O of its own: see `Outbox`."""

    def close(self) -> None:
        """Deliver what can still be delivered."""
