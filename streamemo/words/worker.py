"""From passages to masked sentences with their cues. It runs in a process of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from streamemo.errors import StreamemoError
from streamemo.transcript import Sentence
from streamemo.words import sentences
from streamemo.words.examples import Examples
from streamemo.words.passages import Passage

if TYPE_CHECKING:
    from streamemo.words.cue_finder import CueFinder

MOST_AT_ONCE, MOST_AT_ONCE_FOR_SERVER = 4, 16

Transcriber = Callable[[Sequence[Passage]], Sequence[str | StreamemoError]]


@dataclass(frozen=True)
class WordsSettings:
    model: str  # a folder or, with a server, the name that it knows the model by
    language: str = "en"
    server: str | None = field(default=None, repr=False)
    n_workers: int = 1
    n_threads: int = 1  # of each worker

    @property
    def most_at_once(self) -> int:
        return MOST_AT_ONCE_FOR_SERVER if self.server else MOST_AT_ONCE


class Job(msgspec.Struct, array_like=True):
    passages: list[Passage]
    examples: Examples


class JobResults(msgspec.Struct, array_like=True):
    outcomes: list[list[Sentence] | str]  # for each passage: its sentences, or why it has none
    problem: str | None = None  # in place of them all


class WordsWorker:
    def __init__(self, settings: WordsSettings) -> None:
        self._settings = settings
        self._transcribe: Transcriber | None = None

    def process(self, job: Job) -> JobResults:
        from streamemo.words.cue_finder import CueFinder

        try:
            finder = CueFinder(job.examples)
            self._transcribe = self._transcribe or _load_transcriber(self._settings)
            texts = zip(self._transcribe(job.passages), job.passages, strict=True)
            return JobResults(
                [
                    _outcome(text, passage, finder, self._settings.language)
                    for text, passage in texts
                ]
            )
        except StreamemoError as error:
            return JobResults([], str(error))
        except Exception as error:  # its message could quote the caller
            return JobResults([], f"transcription failed ({type(error).__name__})")


def _load_transcriber(settings: WordsSettings) -> Transcriber:
    if settings.server:
        from streamemo.words.server import ServerTranscriber

        return ServerTranscriber(settings.server, settings.model, settings.language)
    from streamemo.words.whisper import Whisper

    return Whisper(Path(settings.model), settings.language, settings.n_threads)


def _outcome(
    text: str | StreamemoError, passage: Passage, finder: CueFinder, language: str
) -> list[Sentence] | str:
    from streamemo.words.masking import mask_numbers

    if isinstance(text, StreamemoError):
        return str(text)
    texts = sentences.split(sentences.believable(text, passage.speech_s))
    return [
        Sentence(s.start, s.end, mask_numbers(s.text, language), finder.find(s.text))
        for s in sentences.timed(texts, passage.spans)
    ]
