"""Read the stream's events as if they were lines of a log."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from streamemo.errors import SinkError
from streamemo.events import parse_event, run_of
from streamemo.nats_cluster import (
    EVENTS,
    HEARTBEATS,
    RETRY_S,
    STREAM,
    TIMEOUT_S,
    Cluster,
    explain,
)
from streamemo.readers.bookmark import Bookmark, Place
from streamemo.readers.node_liveness import Liveness

BATCH = 2000
POLL_S = 0.25

_Batch = tuple[list[bytes], Place | None]


def read_lines(
    urls: str, follow: bool, warn: Callable[[str], None], bookmark: Bookmark | None = None
) -> Iterator[list[bytes]]:
    """An empty batch says that there is no more for now."""
    bookmark = bookmark or Bookmark({})
    reader = _Reader(Cluster(urls), follow, warn, bookmark)
    threading.Thread(target=lambda: asyncio.run(reader.run()), daemon=True).start()
    while (batch := reader.batches.get()) is not None:
        if isinstance(batch, Exception):
            raise batch
        lines, bookmark.place = batch
        yield lines


class _Reader:
    def __init__(
        self, cluster: Cluster, follow: bool, warn: Callable[[str], None], bookmark: Bookmark
    ) -> None:
        self.batches: queue.Queue[_Batch | Exception | None] = queue.Queue(8)
        self._cluster, self._follow, self._warn = cluster, follow, warn
        self._liveness = Liveness()
        self._bookmark, self._source = bookmark, ""
        self._sequence = 0  # of the last event read
        for line in bookmark.open_starts:
            if run_id := run_of(parse_event(line)):
                self._liveness.event(run_id, line, time.monotonic())

    async def run(self) -> None:
        try:
            await self._keep_reading()
            await self._put(None)
        except Exception as error:
            await self._put(error)

    async def _keep_reading(self) -> None:
        reached = down = False
        while True:
            client = None
            try:
                client = await self._cluster.connect()
                reached, down = True, False
                if await self._read(client):
                    return
            except self._cluster.errors as error:
                problem = f"cannot read {self._cluster.name}: {explain(error)}"
                if not (reached and self._follow):
                    raise SinkError(problem) from error
                if not down and client is None:
                    self._warn(f"{problem}; retrying")
                    down = True
            finally:
                if client:
                    await self._cluster.disconnect(client)
            await self._put([])
            await asyncio.sleep(RETRY_S)

    async def _read(self, client: Any) -> bool:
        """Whether it reached the end. Otherwise the place must be found again."""
        js = self._cluster.nats.js
        stream = client.jetstream(timeout=TIMEOUT_S)
        try:
            info = await stream.stream_info(STREAM)
        except js.errors.NotFoundError:
            if self._follow:
                return False
            raise SinkError(f"no node has published to {self._cluster.name} yet") from None
        state = info.state
        if not self._source:
            self._source = f"{STREAM} {info.created}"
            saved = self._bookmark.saved.get(self._source)
            self._sequence = saved.position if saved else 0
        if state.last_seq < self._sequence:  # the server came back with an empty store
            self._sequence = 0
        self._liveness.reconnected(time.monotonic())
        await client.subscribe(f"{HEARTBEATS}.*", cb=self._heartbeat)
        config = js.api.ConsumerConfig(
            deliver_policy=js.api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self._sequence + 1,
            ack_policy=js.api.AckPolicy.ALL,
            max_ack_pending=2 * BATCH,
            inactive_threshold=60,
            mem_storage=True,
        )
        consumer = await stream.pull_subscribe(f"{EVENTS}.>", stream=STREAM, config=config)
        while self._follow or (state.messages and self._sequence < state.last_seq):
            try:
                messages = await consumer.fetch(BATCH, POLL_S)
            except TimeoutError:
                messages = []
                left = await consumer.consumer_info()  # raises if it or the connection is gone
                if not (self._follow or left.num_pending or left.num_ack_pending):
                    break
            await self._deliver(messages, caught_up_at=state.last_seq)
        await self._put([])
        return True

    async def _deliver(self, messages: list[Any], caught_up_at: int) -> None:
        now_s, lines = time.monotonic(), []
        for message in messages:
            sequence = message.metadata.sequence.stream
            if sequence > self._sequence:
                self._sequence = sequence
                lines.append(message.data)
                self._liveness.event(_run_id(message), message.data, now_s)
        caught_up = self._follow and self._sequence >= caught_up_at
        if caught_up:
            lines += self._liveness.changes(now_s)
        if lines:
            await self._put(lines)
        if caught_up:
            await self._put([])
        if messages:  # last, because it raises if the connection has ended meanwhile
            await messages[-1].ack()

    async def _heartbeat(self, message: Any) -> None:
        node = message.data.decode(errors="replace")
        self._liveness.heartbeat(_run_id(message), node, time.monotonic())
        if node:
            self._bookmark.heard_s = time.time()

    async def _put(self, item: list[bytes] | Exception | None) -> None:
        while self.batches.full():  # the loop must keep turning, to answer the server's pings
            await asyncio.sleep(0.005)
        place = Place(self._source, self._sequence) if self._source else None
        self.batches.put((item, place) if isinstance(item, list) else item)


def _run_id(message: Any) -> str:
    return str(message.subject.rpartition(".")[2])
