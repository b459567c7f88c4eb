"""Send every event to JetStream once, across failed sends and restarts of the servers."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from streamemo.errors import SinkError
from streamemo.events import AlertEnd, Event, NoticeKind
from streamemo.nats_cluster import (
    EVENTS,
    HEARTBEATS,
    RETRY_S,
    STREAM,
    TIMEOUT_S,
    Cluster,
    explain,
)
from streamemo.sinks import Notify
from streamemo.status import HEARTBEAT_S
from streamemo.text import count

RETENTION_S = 7 * 86_400
MOST_WAITING = 200_000  # about 25 minutes of 500 calls, and 100 MB
WINDOW = 500  # events sent before their acknowledgements are awaited
POLL_S = 0.25
CLOSE_S = 12.0  # long enough for a cluster to elect a leader
N_REPLICAS = 3
_ID_HEADER = "Nats-Msg-Id"
# JetStream's error codes.
_TOO_LARGE = 10054
_TOO_FEW_SERVERS = (10005, 10023, 10074)


class NatsSink:
    """Events must carry their `id`."""

    def __init__(self, urls: str, node: str, run_id: str, notify: Notify) -> None:
        self._cluster, self._node, self._notify = Cluster(urls), node, notify
        self._subject, self._heartbeat = f"{EVENTS}.{run_id}", f"{HEARTBEATS}.{run_id}"
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._n_dropped = self._n_rejected = 0
        self._overflowing = False
        # What is waiting may have been stored unacknowledged, but only after this sequence number.
        self._settled: int | None = None
        self._closing = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()

    def write(self, events: Sequence[Event]) -> None:
        room = max(MOST_WAITING - len(self._waiting), 0)
        self._waiting.extend((_message_id(event), event.to_json()) for event in events[:room])
        self._n_dropped += len(events[room:])
        if len(events) > room and not self._overflowing:
            self._overflowing = True
            message = f"{MOST_WAITING:,} events wait for NATS; newer ones reach only the log"
            self._notify(NoticeKind.EVENTS_DROPPED, message)
        elif self._overflowing and room > MOST_WAITING // 2:
            self._overflowing = False
            message = f"{count(self._n_dropped, 'event')} so far reached only the log"
            self._notify(NoticeKind.EVENTS_DROPPED, message)

    def close(self) -> None:
        self._closing = True
        n_left = None
        while self._thread.is_alive() and n_left != len(self._waiting):  # while it makes progress
            n_left = len(self._waiting)
            self._thread.join(CLOSE_S)
        if n_unsent := len(self._waiting) + self._n_dropped + self._n_rejected:
            self._notify(
                NoticeKind.EVENTS_DROPPED, f"{count(n_unsent, 'event')} never reached NATS"
            )
            raise SinkError("not every event was published")

    async def _run(self) -> None:
        down = False
        while self._waiting or not self._closing:
            client = None
            try:
                client = await self._cluster.connect()
                stream = client.jetstream(timeout=TIMEOUT_S)
                await self._resume(stream)
                if down:
                    self._notify(NoticeKind.BROKER_UP, f"publishing to {self._cluster.name} again")
                down = False
                await self._publish(client, stream)
            except Exception as error:  # a garbled answer makes the client raise nearly anything
                if not down:
                    message = f"cannot publish to {self._cluster.name} ({explain(error)}); retrying"
                    self._notify(NoticeKind.BROKER_DOWN, message)
                down = True
                await asyncio.sleep(RETRY_S)
            if client:
                await self._cluster.disconnect(client)

    async def _resume(self, stream: Any) -> None:
        """Forget each event that the stream stored without saying so."""
        last = (await self._find_stream(stream)).state.last_seq
        if self._settled is None:
            self._settled = last
        elif self._settled > last:  # the server came back with an empty store
            self._settled = 0
        settled, stored = self._settled, set()
        with contextlib.suppress(self._cluster.nats.js.errors.NotFoundError):
            while settled < last:
                message = await stream.get_msg(STREAM, settled + 1, self._subject, next=True)
                settled = message.seq
                stored.add((message.headers or {}).get(_ID_HEADER))
        self._forget([event_id in stored for event_id, _ in self._window()])
        self._settled = settled

    async def _find_stream(self, stream: Any) -> Any:
        """If it is missing, make it, with replicas where there are servers enough."""
        errors = self._cluster.nats.js.errors
        with contextlib.suppress(errors.NotFoundError):
            return await stream.stream_info(STREAM)
        config = {"name": STREAM, "subjects": [f"{EVENTS}.>"], "max_age": RETENTION_S}
        try:
            return await stream.add_stream(**config, num_replicas=N_REPLICAS)
        except errors.APIError as error:
            if error.err_code not in _TOO_FEW_SERVERS:
                raise
        return await stream.add_stream(**config)

    async def _publish(self, client: Any, stream: Any) -> None:
        beat_s = 0.0
        while self._waiting or not self._closing:
            if time.monotonic() - beat_s > HEARTBEAT_S:
                beat_s = time.monotonic()
                await client.publish(self._heartbeat, self._node.encode())
            window = self._window()
            sends = [self._send(stream, *event) for event in window]
            outcomes = await asyncio.gather(*sends, return_exceptions=True)
            self._forget([isinstance(outcome, int) for outcome in outcomes])
            sequences = [self._settled or 0]
            for outcome in outcomes:
                if isinstance(outcome, BaseException):
                    raise outcome
                sequences.append(outcome)
            self._settled = max(sequences)
            if len(window) < WINDOW and not self._closing:
                await asyncio.sleep(POLL_S)
        await client.publish(self._heartbeat, b"")  # leaving on purpose
        await client.flush(TIMEOUT_S)

    async def _send(self, stream: Any, event_id: str, data: bytes) -> int:
        """The event's sequence number, or 0 for one that can never be stored."""
        try:
            ack = await stream.publish(self._subject, data, headers={_ID_HEADER: event_id})
        except self._cluster.errors as error:
            too_large = isinstance(error, self._cluster.nats.errors.MaxPayloadError)
            if not (too_large or getattr(error, "err_code", None) == _TOO_LARGE):
                raise
            self._n_rejected += 1
            if self._n_rejected == 1:  # the notice may be too large as well
                message = f"event {event_id} is too large for NATS; such events reach only the log"
                self._notify(NoticeKind.EVENTS_DROPPED, message)
            return 0
        return int(ack.seq)

    def _window(self) -> list[tuple[str, bytes]]:
        return [self._waiting[n] for n in range(min(WINDOW, len(self._waiting)))]

    def _forget(self, done: list[bool]) -> None:
        """Of the oldest events, drop those that are done and leave the others first in line."""
        for index in reversed(range(len(done))):
            if done[index]:
                del self._waiting[index]


def _message_id(event: Event) -> str:
    """The server drops repeats of this, and the end of an alert has the same `id` as the alert."""
    return f"{event.id}-end" if isinstance(event, AlertEnd) else str(event.id)
