"""The bounded queue of passages that wait for transcription. Each is answered exactly once."""

import math
import threading
import time
from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from queue import SimpleQueue

from streamemo.events import NoticeKind
from streamemo.runner.commands import Transcribed
from streamemo.sinks import Notify
from streamemo.transcript import Sentence
from streamemo.words.passages import Passage

MOST_WAITING = 500
LONGEST_WAIT_S = 30.0  # a cue that came any later would be of little use on a live call
HEAD_START_S = 60.0  # for the most worrying call. Otherwise, first come is first served
BEHIND_FROM = 3  # passages waiting
PAUSE_S, REMINDER_S = 2.0, 60.0
BEHIND, STOPPED = "transcription could not keep up", "the monitor was stopped"


@dataclass(eq=False, slots=True)
class Request:
    stream: int
    passage: Passage
    deliver: Callable[[Transcribed], None]
    queued_s: float
    is_awaited: bool = False  # by a recording that has been stopped for it

    @property
    def turn(self) -> float:
        return self.queued_s - HEAD_START_S * self.passage.concern


class WordsQueue:
    """Unless some source `is_live`, a passage may wait for as long as it takes."""

    def __init__(self, notify: Notify, is_live: bool) -> None:
        self.skipped_s = 0.0
        self._notify, self._longest_wait_s = notify, LONGEST_WAIT_S if is_live else math.inf
        self._changed = threading.Condition()
        self._waiting: list[Request] = []  # in the order in which they are served
        self._unanswered: set[Request] = set()
        self._told_s = self._paused_until_s = -math.inf
        self.is_closed = False

    @property
    def is_behind(self) -> bool:
        return len(self._waiting) >= BEHIND_FROM

    @property
    def is_awaited(self) -> bool:
        """Whether a recording has been stopped for its words."""
        with self._changed:
            return any(request.is_awaited for request in self._unanswered)

    def put(
        self, passages: Sequence[tuple[int, Passage]], deliver: Callable[[Transcribed], None]
    ) -> None:
        """Never waits. Call it often, even with none, so that it can skip what is too old."""
        now_s = time.monotonic()
        with self._changed:
            for stream, passage in passages:
                self._add(Request(stream, passage, deliver, now_s))
            self._skip_excess(now_s)

    def transcribe(self, stream: int, passage: Passage) -> Transcribed:
        """Waits for the answer."""
        answers = SimpleQueue[Transcribed]()
        with self._changed:
            self._add(Request(stream, passage, answers.put, time.monotonic(), is_awaited=True))
        return answers.get()

    def pause(self) -> None:
        """Hand out nothing for a moment, since even a low priority takes some of the CPU."""
        self._paused_until_s = time.monotonic() + PAUSE_S

    def wait_for_room(self, most: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._waiting) < most)

    def take(self, most: int, n_workers: int) -> list[Request]:
        """One worker's share of those that wait. There are none once the queue is closed.

        A recording's passage goes alone, so that its words do not depend on the load.
        """
        while (left_s := self._paused_until_s - time.monotonic()) > 0:
            time.sleep(left_s)
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.is_closed)
            n_taken = min(math.ceil(len(self._waiting) / n_workers), most)
            if any(request.is_awaited for request in self._waiting[:n_taken]):
                n_taken = 1
            taken, self._waiting = self._waiting[:n_taken], self._waiting[n_taken:]
            self._changed.notify_all()
        return taken

    def answer(self, request: Request, outcome: list[Sentence] | str) -> None:
        """With its sentences, or with why it was skipped."""
        with self._changed:
            if request not in self._unanswered:
                return
            self._unanswered.remove(request)
            sentences, problem = ([], outcome) if isinstance(outcome, str) else (outcome, None)
            self.skipped_s += request.passage.speech_s if problem else 0.0
            request.deliver(Transcribed(request.stream, request.passage.spans, sentences, problem))

    def close(self) -> None:
        """All that has not been answered is skipped, and so is all that comes later."""
        with self._changed:
            self.is_closed, self._waiting = True, []
            for request in sorted(self._unanswered, key=lambda request: request.queued_s):
                self.answer(request, STOPPED)
            self._changed.notify_all()

    def _add(self, request: Request) -> None:
        self._unanswered.add(request)
        if self.is_closed:
            self.answer(request, STOPPED)
        else:
            insort(self._waiting, request, key=lambda request: request.turn)
            self._changed.notify_all()

    def _skip_excess(self, now_s: float) -> None:
        oldest_s = now_s - self._longest_wait_s
        kept = [request for request in self._waiting if request.queued_s >= oldest_s][:MOST_WAITING]
        if len(kept) == len(self._waiting):
            return
        for request in set(self._waiting).difference(kept):
            self.answer(request, BEHIND)
        self._waiting = kept
        self._changed.notify_all()
        if now_s - self._told_s > REMINDER_S:
            self._told_s = now_s
            message = "transcription cannot keep up, so the words of the calmest calls are skipped"
            self._notify(NoticeKind.WORDS_OVERLOAD, message)
