"""A bounded queue with a thread that delivers it, so that slow I/O never holds up audio."""

import threading
from collections.abc import Callable, Sequence


class Outbox[T]:
    """`deliver` gets everything that has gathered since its last call, and must not raise."""

    def __init__(self, deliver: Callable[[list[T]], None], capacity: int) -> None:
        self._deliver, self._capacity = deliver, capacity
        self._items: list[T] = []
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, items: Sequence[T]) -> None:
        """Waits while the queue is full."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._items) < self._capacity)
            self._items += items
            self._changed.notify_all()

    def offer(self, items: Sequence[T]) -> bool:
        """Never waits. What does not fit is dropped. Returns whether all of it did."""
        with self._changed:
            room = max(self._capacity - len(self._items), 0)
            self._items += items[:room]
            self._changed.notify_all()
        return len(items) <= room

    def close(self, timeout_s: float | None = None) -> None:
        """Waits for the rest to be delivered."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(timeout_s)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closing)
                items, self._items = self._items, []
                self._changed.notify_all()
            if not items:
                return
            self._deliver(items)
