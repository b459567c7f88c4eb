"""The loop that sends one worker its batches, and publishes what comes back."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from streamemo.clips import Clip
from streamemo.events import Event
from streamemo.runner.commands import Batch
from streamemo.runner.shedding import LATE_S
from streamemo.runner.stream_table import StreamTable
from streamemo.runner.supervision import AnyWorker, SupervisedWorker
from streamemo.runner.words_queue import WordsQueue

# Each live stream delays the next batch by this much, up to a limit: with many calls, a few
# packets of each at a time take far less work than one.
BATCH_S_PER_STREAM, LONGEST_BATCH_S = 0.0003, 0.06
PRESSED_S = 0.75 * LATE_S  # transcription stops before any call would be shed
SPARING_S_PER_STREAM = 0.0025  # while transcription needs the work that this saves


class Dispatcher:
    """`number` is its worker's place in the table."""

    def __init__(
        self,
        streams: StreamTable,
        number: int,
        start_worker: Callable[[], AnyWorker],
        publish: Callable[[list[Event], list[Clip]], None],
        words: WordsQueue | None,
    ) -> None:
        self.lag_s = 0.0  # how late the last batch's live audio was when it was done
        self.done_s = time.monotonic()  # when that was
        self.ready = threading.Event()
        self._streams, self._number = streams, number
        self._start_worker, self._publish, self._words = start_worker, publish, words

    def run(self) -> None:
        """Returns once its queue is finished and empty."""
        queue = self._streams.queues[self._number]
        try:
            restart_streams = partial(self._streams.restart, self._number)
            with closing(SupervisedWorker(self._start_worker, restart_streams)) as worker:
                worker.process(Batch([], time.monotonic()))
                self.ready.set()
                while taken := queue.take():
                    self._step(worker, *taken)
        finally:
            queue.finish()  # so that no source waits for room that will never come

    def _step(self, worker: AnyWorker, batch: Batch, live_since_s: float | None) -> None:
        streams, number = self._streams, self._number
        batch.urgent = streams.shed(number, batch.now_s, self.lag_s) + streams.take_urgent(number)
        results = worker.process(batch)
        self._publish(streams.record_results(number, batch, results), results.clips)
        if self._words:
            self._words.put(results.passages, partial(streams.send_urgent, number))
        self.done_s = time.monotonic()
        self.lag_s = self.done_s - (live_since_s or self.done_s)
        if self._words and self.lag_s > PRESSED_S:
            self._words.pause()
        if live_since_s:
            is_sparing = self._words and self._words.is_behind
            each_s = SPARING_S_PER_STREAM if is_sparing else BATCH_S_PER_STREAM
            period_s = min(each_s * streams.n_open(number), LONGEST_BATCH_S)
            time.sleep(max(batch.now_s + period_s - self.done_s, 0))
