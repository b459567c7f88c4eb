"""One stream's passages, from when they are sent for transcription until they are answered."""

from collections.abc import Callable, Sequence

from streamemo.events import Event, Notice, NoticeKind
from streamemo.runner.commands import Transcribed
from streamemo.text import clock
from streamemo.transcript import Sentence
from streamemo.words.passages import Passage

MAY_BE_AGENT = "it may hold an agent's voice, which is never transcribed (see --roles)"

# Takes a stream's number, its passage and whether it may wait. Gives the answer if it has waited.
SendPassage = Callable[[int, Passage, bool], Transcribed | None]


class StreamWords:
    def __init__(
        self, stream: int, send: SendPassage, keep: Callable[[Sequence[Sentence]], None]
    ) -> None:
        self.may_wait = False
        self.skipped_s = 0.0
        self.is_withheld = False  # because it may be an agent's
        self._stream, self._send, self._keep = stream, send, keep
        self._awaited: dict[float, float] = {}  # the passages' seconds of speech, by their starts
        self._notices: list[Event] = []
        self._problem: str | None = None

    @property
    def awaited_from_s(self) -> float | None:
        return min(self._awaited, default=None)

    @property
    def unheard_s(self) -> float:
        return self.skipped_s + sum(self._awaited.values())

    def restart(self, unheard_s: float, at_s: float) -> None:
        """In place of a worker that died."""
        self.skipped_s = unheard_s
        if unheard_s:
            self._tell(f"its words just before {clock(at_s)} may be missing: a worker died", at_s)

    def submit(self, passage: Passage) -> Sequence[Sentence]:
        if self.is_withheld:
            return self.receive(Transcribed(self._stream, passage.spans, []))
        self._awaited[passage.start_s] = passage.speech_s
        answer = self._send(self._stream, passage, self.may_wait)
        return self.receive(answer) if answer else ()

    def receive(self, answer: Transcribed) -> Sequence[Sentence]:
        start_s, problem = answer.spans[0][0], MAY_BE_AGENT if self.is_withheld else answer.problem
        self._awaited.pop(start_s, None)
        is_news, self._problem = problem != self._problem, problem
        if not problem:
            self._keep(answer.sentences)
            return answer.sentences
        self.skipped_s += sum(end_s - start_s for start_s, end_s in answer.spans)
        if is_news:
            self._tell(f"its words from {clock(start_s)} were skipped: {problem}", start_s)
        return ()

    def take_notices(self) -> list[Event]:
        notices, self._notices = self._notices, []
        return notices

    def _tell(self, message: str, at_s: float) -> None:
        kind = NoticeKind.WORDS_WITHHELD if self.is_withheld else NoticeKind.WORDS_SKIPPED
        self._notices.append(Notice(kind=kind, message=message, at=at_s))
