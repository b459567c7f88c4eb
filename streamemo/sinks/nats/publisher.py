"""Send every event to JetStream once and in order, across restarts of the server."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from streamemo.events import Event
from streamemo.sinks import Notify
from streamemo.sinks.nats.connection import (
    EVENTS,
    HEARTBEAT_S,
    HEARTBEATS,
    RETRY_S,
    STREAM,
    TIMEOUT_S,
    Server,
    explain,
)
from streamemo.text import count

RETENTION_S = 7 * 86_400
MOST_WAITING = 200_000  # about 25 minutes of 500 calls, and 100 MB
WINDOW = 500  # events sent before their acknowledgements are awaited
POLL_S = 0.25
CLOSE_S = 8.0
_ID_HEADER = "Nats-Msg-Id"


class NatsSink:
    """Events must carry their `id`."""

    def __init__(self, url: str, node: str, run_id: str, notify: Notify) -> None:
        self._server, self._node, self._notify = Server(url), node, notify
        self._subject, self._heartbeat = f"{EVENTS}.{run_id}", f"{HEARTBEATS}.{run_id}"
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._n_dropped = 0
        self._closing = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()

    def write(self, events: Sequence[Event]) -> None:
        room = max(MOST_WAITING - len(self._waiting), 0)
        self._waiting.extend((str(event.id), event.to_json()) for event in events[:room])
        if len(events) > room:
            if not self._n_dropped:
                message = f"{MOST_WAITING:,} events wait for NATS; newer ones reach only the log"
                self._notify("events_dropped", message)
            self._n_dropped += len(events) - room
        elif self._n_dropped and room > MOST_WAITING // 2:
            self._notify(
                "events_dropped", f"{count(self._n_dropped, 'event')} reached only the log"
            )
            self._n_dropped = 0

    def close(self) -> None:
        self._closing = True
        n_left = None
        while self._thread.is_alive() and n_left != len(self._waiting):  # while it makes progress
            n_left = len(self._waiting)
            self._thread.join(CLOSE_S)
        if n_unsent := len(self._waiting) + self._n_dropped:
            self._notify("events_dropped", f"{count(n_unsent, 'event')} never reached NATS")

    async def _run(self) -> None:
        down = False
        while self._waiting or not self._closing:
            client = None
            try:
                client = await self._server.connect()
                stream = client.jetstream(timeout=TIMEOUT_S)
                await self._resume(stream)
                if down:
                    self._notify("broker_up", f"publishing to {self._server.name} again")
                down = False
                await self._publish(client, stream)
            except self._server.errors as error:
                if not down:
                    message = f"cannot publish to {self._server.name} ({explain(error)}); retrying"
                    self._notify("broker_down", message)
                down = True
                await asyncio.sleep(RETRY_S)
            if client:
                with contextlib.suppress(*self._server.errors):
                    await client.close()

    async def _resume(self, stream: Any) -> None:
        """Make the stream if it is missing, and forget events that it stored without saying so."""
        not_found = self._server.nats.js.errors.NotFoundError
        try:
            await stream.stream_info(STREAM)
        except not_found:
            await stream.add_stream(name=STREAM, subjects=[f"{EVENTS}.>"], max_age=RETENTION_S)
        with contextlib.suppress(not_found):
            last = await stream.get_last_msg(STREAM, self._subject)
            ids = [event_id for event_id, _ in self._window()]
            if (stored := (last.headers or {}).get(_ID_HEADER)) in ids:
                self._forget(ids.index(stored) + 1)

    async def _publish(self, client: Any, stream: Any) -> None:
        beat_s = 0.0
        while self._waiting or not self._closing:
            if time.monotonic() - beat_s > HEARTBEAT_S:
                beat_s = time.monotonic()
                await client.publish(self._heartbeat, self._node.encode())
            window = self._window()
            sends = [stream.publish(self._subject, d, headers={_ID_HEADER: i}) for i, d in window]
            for outcome in await asyncio.gather(*sends, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome
                self._forget(1)
            if len(window) < WINDOW and not self._closing:
                await asyncio.sleep(POLL_S)
        await client.publish(self._heartbeat, b"")  # leaving on purpose
        await client.flush(TIMEOUT_S)

    def _window(self) -> list[tuple[str, bytes]]:
        return [self._waiting[n] for n in range(min(WINDOW, len(self._waiting)))]

    def _forget(self, n_events: int) -> None:
        for _ in range(n_events):
            self._waiting.popleft()
