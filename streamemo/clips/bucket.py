"""Clips in NATS's object store, so that a console can play those of any node."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import Any

from streamemo.clips.folder import ClipFolder, StoredClip
from streamemo.clips.names import has_expired, is_clip, with_transcripts
from streamemo.errors import SinkError
from streamemo.nats_cluster import TIMEOUT_S, Cluster, explain

BUCKET = "STREAMEMO_CLIPS"


class ClipBucket:
    """Clips are few, so each use has a connection of its own. Failures are SinkErrors."""

    def __init__(self, urls: str) -> None:
        self._urls = urls
        self._not_found = Cluster(urls).nats.js.errors.NotFoundError

    def has(self, name: str) -> bool:
        """As far as can be told without asking the server."""
        return is_clip(name) and not has_expired(name)

    def read(self, name: str) -> bytes | None:
        async def read(bucket: Any) -> bytes:
            return bytes((await asyncio.wait_for(bucket.get(name), TIMEOUT_S)).data)

        return self._use(read) if self.has(name) else None

    def stored(self) -> list[StoredClip]:
        found: Any = self._use(lambda bucket: bucket.list(ignore_deletes=True))
        return [
            StoredClip(datetime.fromisoformat(clip.mtime).timestamp(), clip.name, clip.size)
            for clip in found or ()
        ]

    def delete(self, names: Iterable[str]) -> None:
        async def delete(bucket: Any) -> None:
            for name in with_transcripts(names):
                await self._delete(bucket, name)

        self._use(delete)

    def mirror(self, folder: ClipFolder, names: Iterable[str], lifetime_s: float) -> None:
        """Copy each of these from the folder or, if it has gone from there, delete it here too."""

        async def mirror(bucket: Any) -> None:
            for name in names:
                data = folder.read(name)
                await (bucket.put(name, data) if data else self._delete(bucket, name))

        self._use(mirror, create_with_ttl_s=lifetime_s)

    async def _delete(self, bucket: Any, name: str) -> None:
        with contextlib.suppress(self._not_found):
            await bucket.delete(name)

    def _use[T](
        self, work: Callable[[Any], Awaitable[T]], create_with_ttl_s: float | None = None
    ) -> T | None:
        """None if the bucket, or what was sought in it, is not found."""
        cluster = Cluster(self._urls)

        async def use() -> T:
            client = await cluster.connect()
            try:
                store = client.jetstream(timeout=TIMEOUT_S)
                try:
                    bucket = await store.object_store(BUCKET)
                except self._not_found:
                    if create_with_ttl_s is None:
                        raise
                    bucket = await store.create_object_store(BUCKET, ttl=create_with_ttl_s)
                return await work(bucket)
            finally:
                await cluster.disconnect(client)

        try:
            return asyncio.run(use())
        except self._not_found:
            return None
        except cluster.errors as error:
            raise SinkError(f"cannot reach clips at {cluster.name}: {explain(error)}") from error
