"""One worker, and the bounded queue of frames that waits for it."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from streamemo.errors import StreamemoError
from streamemo.events import NoticeKind, StreamEnd
from streamemo.runner.worker import Batch, Results
from streamemo.runner.worker_process import WorkerDied
from streamemo.sources.frames import (
    NO_STREAM,
    Admit,
    Audio,
    Frame,
    Gap,
    Note,
    Open,
    Reformat,
    Unread,
)

RECORDED_BYTES = 1 << 20  # with this much waiting, files and pipes wait too
LIVE_BYTES = 64 << 20  # with this much, live audio is dropped
FRAME_BYTES = 150  # what a frame costs in memory besides its audio
IDLE_S = 0.05
# Each live stream delays the next batch by this much, up to a limit: with many calls, a few
# packets of each at a time take far less work than one.
BATCH_S_PER_STREAM, LONGEST_BATCH_S = 0.0003, 0.06


class Processor(Protocol):
    def process(self, batch: Batch) -> Results: ...

    def close(self) -> None: ...


class Lane:
    def __init__(
        self, start_worker: Callable[[], Processor], publish: Callable[[Results], None]
    ) -> None:
        self.n_streams = 0  # kept by the runner
        self.lag_s = 0.0
        self.n_shed = 0
        self.stepped_s = time.monotonic()
        self.ready = threading.Event()
        self._start_worker, self._publish = start_worker, publish
        self._changed = threading.Condition()
        self._frames: list[Frame] = []
        self._resets: list[int] = []
        self._n_bytes = 0
        self._live_since_s: float | None = None
        self._finishing = False
        self._dropped_s: defaultdict[int, float] = defaultdict(float)
        self._queued: dict[int, Open] = {}  # each stream's format as of the queue's end
        self._running: dict[int, Open] = {}  # what a new worker would need to take over

    def put(self, frames: list[Frame], *, live: bool) -> None:
        """Never waits. Live audio that does not fit becomes a gap."""
        with self._changed:
            full = live and self._n_bytes > LIVE_BYTES
            if self._dropped_s and not full:
                self._queue_gaps(list(self._dropped_s))
            for frame in frames:
                if isinstance(frame, Open):
                    self._queued[frame.stream] = frame
                elif isinstance(frame, Reformat) and frame.stream in self._queued:
                    self._queued[frame.stream] = replace(
                        self._queued[frame.stream], format=frame.format
                    )
                elif full:
                    if self._drop(frame):
                        continue
                    self._queue_gaps([frame.stream])
                self._frames.append(frame)
                self._n_bytes += FRAME_BYTES + (len(frame.data) if isinstance(frame, Audio) else 0)
            if live and self._live_since_s is None:
                self._live_since_s = time.monotonic()
            self._changed.notify_all()

    def wait_for_room(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._n_bytes < RECORDED_BYTES or self._finishing)

    def reset_baseline(self, stream: int) -> None:
        with self._changed:
            self._resets.append(stream)

    def finish(self) -> None:
        """`run` returns once the queue is empty."""
        with self._changed:
            self._finishing = True
            self._changed.notify_all()

    def run(self) -> None:
        self._worker = self._start_worker()
        try:
            self._process(Batch([], time.monotonic()))
            self.ready.set()
            while self._step():
                pass
        finally:
            self._worker.close()

    def _step(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._frames or self._finishing, IDLE_S)
            if self._finishing and not self._frames:
                return False
            batch = Batch(self._frames, time.monotonic(), self.lag_s, self._resets)
            since_s = self._live_since_s
            self._frames, self._resets, self._n_bytes, self._live_since_s = [], [], 0, None
            self._changed.notify_all()
        results = self._process(batch)
        self._remember(batch, results)
        self._publish(results)
        self.stepped_s = done_s = time.monotonic()
        self.lag_s, self.n_shed = done_s - (since_s or done_s), results.n_shed
        if since_s:
            period_s = min(BATCH_S_PER_STREAM * self.n_streams, LONGEST_BATCH_S)
            time.sleep(max(batch.now_s + period_s - done_s, 0))
        return True

    def _process(self, batch: Batch) -> Results:
        """If the worker dies, a new one takes over its streams and repeats the batch."""
        try:
            return self._worker.process(batch)
        except WorkerDied as death:
            self._worker.close()
            self._worker = self._start_worker()
            message = f"a worker died ({death}) and was replaced"
        frames: list[Frame] = [Note(NO_STREAM, NoticeKind.WORKER_CRASHED, message)]
        for number, opened in self._running.items():
            message = "analysis restarted; its baseline and summary begin again from here"
            frames += [opened, Note(number, NoticeKind.WORKER_CRASHED, message)]
        try:
            return self._worker.process(Batch(frames + batch.frames, batch.now_s))
        except WorkerDied as death:
            raise StreamemoError(f"a worker died twice in a row ({death})") from death

    def _remember(self, batch: Batch, results: Results) -> None:
        running = self._running
        for frame in [frame for frame in batch.frames if type(frame) is not Audio]:
            if isinstance(frame, Open):
                running[frame.stream] = replace(frame, earlier=None, restart=(0.0, 0.0))
            elif isinstance(frame, Admit) and frame.stream in running:
                running[frame.stream].admission = frame.admission
            elif isinstance(frame, Reformat) and frame.stream in running:
                running[frame.stream].format = frame.format
        for number, meter in results.meters.items():
            running[number].restart = meter.position_s, meter.unanalysed_s
        for number, event in results.events:
            if isinstance(event, StreamEnd):
                del running[number], self._queued[number]

    def _drop(self, frame: Frame) -> bool:
        """Count a frame's time as dropped, if it is one that can be."""
        opened = self._queued.get(frame.stream)
        if isinstance(frame, Gap | Unread):
            self._dropped_s[frame.stream] += frame.duration_s
        elif isinstance(frame, Audio) and opened:
            self._dropped_s[frame.stream] += opened.format.duration_s(frame.data)
        return isinstance(frame, Audio | Gap | Unread)

    def _queue_gaps(self, streams: list[int]) -> None:
        for stream in streams:
            if duration_s := self._dropped_s.pop(stream, 0.0):
                message = (
                    f"{duration_s:.1f} s of audio was dropped: analysis or the log had stalled"
                )
                self._frames += [
                    Note(stream, NoticeKind.AUDIO_DROPPED, message),
                    Unread(stream, duration_s),
                    Note(stream, NoticeKind.RESUMED, "audio is arriving again"),
                ]
