"""Write clips to their folder and to NATS, and delete them when they are old or too many."""

import shutil
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamemo.clips import Clip
from streamemo.clips.folder import ClipFolder
from streamemo.clips.names import audio_name, has_expired
from streamemo.errors import StreamemoError
from streamemo.events import Event, NoticeKind
from streamemo.files import write_whole
from streamemo.sinks import Notify
from streamemo.sinks.outbox import Outbox

if TYPE_CHECKING:
    from streamemo.clips.bucket import ClipBucket


MOST_WAITING = 200
MOST_WAITING_FOR_NATS = 100_000  # only their names wait
REMEMBERED_S = 120.0  # the name of a clip that has gone
SWEEP_S, RETRY_S, CLOSE_S = 30.0, 1.0, 10.0
# This much of the disk is left to the log, which must not fail.
SPARE_BYTES, SPARE_SHARE = 500_000_000, 0.05


class ClipSink:
    """Nothing here can stop or delay the monitor. Notices say when clips stop and resume."""

    def __init__(
        self,
        folder: ClipFolder,
        lifetime_s: float,
        most_bytes: int,
        notify: Notify,
        bucket: ClipBucket | None = None,
    ) -> None:
        folder.create()
        self._folder, self._lifetime_s, self._most_bytes = folder, lifetime_s, most_bytes
        self._notify, self._bucket = notify, bucket
        self._failing: set[str] = set()  # the disk, NATS or both
        self._n_bytes = 0  # as of the last sweep, with all that has been written since
        self._names: dict[str, float] = {}  # with when each was last seen in the folder
        self._closing, self._lock = threading.Event(), threading.Lock()
        self._uploads = Outbox(self._upload, MOST_WAITING_FOR_NATS)
        self._writes = Outbox(self._store, MOST_WAITING)
        self._store([])
        threading.Thread(target=self._keep_sweeping, daemon=True).start()

    def keep(self, clips: Sequence[Clip]) -> bool:
        """Whether they are expected to be kept."""
        if "disk" in self._failing:
            return False
        if not (fits := self._writes.offer(clips)):
            self._report("disk", "the disk is too slow")
        return fits

    def write(self, events: Sequence[Event]) -> None:
        """Clips come through `keep`."""

    def close(self) -> None:
        self._closing.set()
        self._writes.close(CLOSE_S)
        self._uploads.close(CLOSE_S)

    def _keep_sweeping(self) -> None:
        while not self._closing.wait(SWEEP_S):
            self._store([])

    def _store(self, clips: list[Clip]) -> None:
        """With no clips, it sweeps, and sees whether there is room again."""
        n_bytes, problem = sum(len(data) for _, data in clips), ""
        with self._lock:
            try:
                if not clips or self._n_bytes + n_bytes > self._most_bytes:
                    self._sweep(room_bytes=n_bytes)
                disk = shutil.disk_usage(self._folder.path)
                if disk.free - n_bytes < min(SPARE_BYTES, SPARE_SHARE * disk.total):
                    raise StreamemoError(f"the disk of {self._folder.path} is nearly full")
                for name, data in clips:
                    audio = audio_name(name)
                    if (audio in self._names or name != audio) and not self._folder.has(audio):
                        continue  # it was erased while it grew
                    write_whole(self._folder.path / name, data)
                    self._names[name] = time.monotonic()
                    self._n_bytes += len(data)
                    self._mirror([name])
                if self._n_bytes > self._most_bytes:  # these alone were too many
                    self._sweep(room_bytes=0)
            except (OSError, StreamemoError) as error:
                problem = str(error)
            self._report("disk", problem)

    def _sweep(self, room_bytes: int) -> None:
        """Other monitors may share the folder, so it is measured afresh."""
        self._folder.create()
        stored, oldest_s = self._folder.stored(), time.time() - self._lifetime_s
        kept = deque(c for c in stored if c.written_s >= oldest_s and not has_expired(c.name))
        self._n_bytes = sum(clip.n_bytes for clip in kept)
        while kept and self._n_bytes + room_bytes > self._most_bytes:
            self._n_bytes -= kept.popleft().n_bytes
        names = {clip.name for clip in kept}
        kept = deque(clip for clip in kept if audio_name(clip.name) in names)
        unwanted = [clip.name for clip in set(stored).difference(kept)]
        self._folder.delete(unwanted)
        self._folder.delete_drafts()
        # What has gone from the folder, by this sweep or by `erase`, goes from NATS too.
        now_s = time.monotonic()
        self._names |= {clip.name: now_s for clip in kept}
        self._mirror(list({*unwanted, *(n for n, seen_s in self._names.items() if seen_s < now_s)}))
        self._names = {n: s for n, s in self._names.items() if now_s - s < REMEMBERED_S}

    def _mirror(self, names: list[str]) -> None:
        if self._bucket and names:
            self._uploads.offer(names)

    def _upload(self, names: list[str]) -> None:
        while self._bucket:
            try:
                self._bucket.mirror(self._folder, dict.fromkeys(names), self._lifetime_s)
                return self._report("NATS", "")
            except Exception as error:  # a garbled answer makes the client raise nearly anything
                self._report("NATS", str(error))
                if self._closing.wait(RETRY_S):
                    return None
        return None

    def _report(self, place: str, problem: str) -> None:
        doing = "being kept" if place == "disk" else "being sent to NATS"
        if problem and place not in self._failing:
            self._failing.add(place)
            self._notify(NoticeKind.CLIPS_STOPPED, f"clips are not {doing}: {problem}")
        elif not problem and place in self._failing:
            self._failing.remove(place)
            self._notify(NoticeKind.CLIPS_RESUMED, f"clips are {doing} again")
