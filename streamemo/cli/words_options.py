"""The options of transcription, and the settings that they make."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from streamemo.cli.options import option, print_message
from streamemo.errors import StreamemoError, import_extra
from streamemo.sources.source import Source, SourceKind

if TYPE_CHECKING:
    from streamemo.words.worker import WordsSettings

WORDS = "Words"
MOST_DEFAULT_WORKERS = 4  # each holds the models
SERVER_MODEL = "whisper-1"

Words = Annotated[
    bool, option(WORDS, "--words", help="Transcribe callers, and alert on what they say too.")
]
WordsModel = Annotated[
    str | None,
    option(
        WORDS,
        "--words-model",
        metavar="NAME_OR_FOLDER",
        help="A Whisper model on the hub, or a folder in faster-whisper's format.",
        show_default="base.en, or small for other languages",
    ),
]
WordsLanguage = Annotated[
    str | None,
    option(
        WORDS,
        "--words-language",
        metavar="CODE",
        help="The callers', such as es.",
        show_default="en",
    ),
]
WordsServer = Annotated[
    str | None,
    option(
        WORDS,
        "--words-server",
        metavar="URL",
        help="Transcribe on this server, by the OpenAI-style API, as in http://HOST:8000/v1.",
    ),
]
WordsWorkers = Annotated[
    int | None,
    option(
        WORDS,
        "--words-workers",
        metavar="N",
        min=1,
        max=64,
        help="Processes that transcribe.",
        show_default=f"one for each core, up to {MOST_DEFAULT_WORKERS}",
    ),
]
CueEncoderFolder = Annotated[
    Path | None,
    option(
        WORDS,
        "--cue-encoder-dir",
        metavar="FOLDER",
        help="A folder with the sentence encoder's files, in place of the download.",
    ),
]


def words_settings(
    sources: Sequence[Source],
    model: str | None,
    language: str | None = None,
    server: str | None = None,
    n_workers: int | None = None,
    encoder_folder: Path | None = None,
) -> WordsSettings:
    """It fetches the models, so that no worker has to."""
    import_extra("unicode_rbnf", "words", "--words")
    from streamemo.runner.runner import default_workers
    from streamemo.words import sentence_encoder, whisper_files
    from streamemo.words.worker import WordsSettings

    if not (code := re.fullmatch(r"([a-z]{2,3})([-_]\w+)?", (language or "en").strip().lower())):
        raise StreamemoError("--words-language takes one code, such as en, es or de")
    if server:
        from streamemo.words.server import transcription_url

        transcription_url(server)
        model = model or SERVER_MODEL
    else:
        usual = whisper_files.ENGLISH_MODEL if code[1] == "en" else whisper_files.OTHER_MODEL
        model = str(whisper_files.find_model(model or usual, print_message))
    if encoder_folder:  # through the environment, so that worker processes see it too
        os.environ[sentence_encoder.FOLDER_VARIABLE] = str(encoder_folder.absolute())
    sentence_encoder.find_files(print_message)
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # with glibc, a tenth less memory for a worker
    n_cores = min(default_workers(), MOST_DEFAULT_WORKERS)
    is_one_call = len(sources) == 1 and sources[0].kind is not SourceKind.SERVER
    n_workers = n_workers or (1 if is_one_call else n_cores)
    return WordsSettings(model, code[1], server, n_workers, max(n_cores // n_workers, 1))
