"""The processes that transcribe passages and find their cues, and the threads that feed them."""

import contextlib
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

from streamemo.errors import StreamemoError
from streamemo.events import NoticeKind
from streamemo.processes import WORDS_NICENESS
from streamemo.runner.child_process import ChildProcess, WorkerDied
from streamemo.runner.words_queue import WordsQueue
from streamemo.sinks import Notify
from streamemo.words.examples import Examples
from streamemo.words.worker import Job, JobResults, WordsSettings, WordsWorker

SILENT_S = 300.0  # a large model on a busy machine is slow
LOADING_S = 20.0


class WordsWorkers:
    """`examples` gives the user's own kinds of cue, as they are now."""

    def __init__(
        self,
        settings: WordsSettings,
        examples: Callable[[], Examples],
        notify: Notify,
        is_live: bool,
    ) -> None:
        self.queue = WordsQueue(notify, is_live)
        self.is_down = False
        self._settings, self._examples, self._notify = settings, examples, notify
        self._children: list[ChildProcess[Job, JobResults]] = []
        self._is_live = is_live

    def start(self, spawn: Callable[[Callable[[], None]], object]) -> None:
        """Waits for the models to load, and raises if they cannot be. Live calls wait less long."""
        self._children = [self._new_child() for _ in range(self._settings.n_workers)]
        problems = SimpleQueue[str | None]()
        for number in range(len(self._children)):
            spawn(partial(self._serve, number, problems.put))
        with contextlib.suppress(Empty):
            for _ in self._children:
                if problem := problems.get(timeout=LOADING_S if self._is_live else None):
                    raise StreamemoError(problem)

    def close(self) -> None:
        self.queue.close()
        for child in self._children:
            child.kill()

    def _new_child(self) -> ChildProcess[Job, JobResults]:
        make_worker = partial(WordsWorker, self._settings)
        niceness = WORDS_NICENESS if self._is_live else 0
        return ChildProcess(make_worker, (Job, JobResults), niceness, SILENT_S)

    def _serve(self, number: int, on_loaded: Callable[[str | None], None]) -> None:
        settings = self._settings
        on_loaded(self._run(number, Job([], self._examples())).problem)
        while requests := self.queue.take(settings.most_at_once, settings.n_workers):
            results = self._run(number, Job([r.passage for r in requests], self._examples()))
            outcomes = results.outcomes or [str(results.problem)] * len(requests)
            self._report(outcomes[0] if all(isinstance(o, str) for o in outcomes) else None)
            for request, outcome in zip(requests, outcomes, strict=True):
                self.queue.answer(request, outcome)

    def _run(self, number: int, job: Job, is_repeat: bool = False) -> JobResults:
        """If the worker dies, a new one repeats the job."""
        try:
            return self._children[number].process(job)
        except WorkerDied as death:
            self._children[number].close()
            message = f"a transcriber died ({death})"
        if self.queue.is_closed:
            return JobResults([], message)
        self._children[number] = self._new_child()
        self._notify(NoticeKind.WORKER_CRASHED, f"{message} and was replaced")
        return JobResults([], message) if is_repeat else self._run(number, job, is_repeat=True)

    def _report(self, problem: object) -> None:
        was_down, self.is_down = self.is_down, bool(problem)
        if self.is_down and not (was_down or self.queue.is_closed):
            self._notify(NoticeKind.WORDS_DOWN, f"words are not being heard: {problem}")
        elif was_down and not self.is_down:
            self._notify(NoticeKind.WORDS_UP, "words are being heard again")
