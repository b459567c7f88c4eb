"""Find the Whisper model that the user named. One from the hub is fetched and converted once."""

import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from streamemo.errors import ModelError
from streamemo.files import cache_folder
from streamemo.hub import NotOnHub, fetch

ENGLISH_MODEL, OTHER_MODEL = "openai/whisper-base.en", "openai/whisper-small"
_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large-v[23](-turbo)?")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILES = ("model.bin", "config.json", "tokenizer.json")
_OTHER_FILES = ("vocabulary.json", "vocabulary.txt", "preprocessor_config.json")
_WAY_OUT = "give --words-model a folder in faster-whisper's format"


def find_model(name: str, tell: Callable[[str], None] = lambda _: None) -> Path:
    """`name` is a folder, a repository on the hub in either format, or one of Whisper's sizes."""
    if (folder := Path(name).expanduser()).is_dir():
        if missing := [file for file in _FILES[:2] if not (folder / file).is_file()]:
            raise ModelError(f"{folder} has no {missing[0]}: {_WAY_OUT}")
        return folder.absolute()
    repository = f"openai/whisper-{name.lower()}" if _SIZE.fullmatch(name.lower()) else name
    if not _REPOSITORY.fullmatch(repository):
        raise ModelError(
            f"{name} is not a folder, a size such as base.en, or OWNER/NAME on the hub"
        )
    folder = cache_folder() / "words" / repository.replace("/", "--")
    if not folder.is_dir():
        tell(f"fetching and preparing {repository}, which is needed only once")
        try:
            _install(partial(fetch, repository), folder)
        except (ModelError, OSError) as error:
            raise ModelError(f"cannot fetch {repository} ({error}): {_WAY_OUT}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{repository} is not a Whisper model that can be read") from error
    return folder


def _install(source: Callable[[str], Path], folder: Path) -> None:
    """The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "model")).mkdir()
        if b'"architectures"' in source("config.json").read_bytes():  # as transformers writes it
            from streamemo.words.conversion import convert

            convert(source, draft)
        else:
            _copy(source, draft)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # or else another monitor was quicker
                raise


def _copy(source: Callable[[str], Path], folder: Path) -> None:
    for file in (*_FILES, *_OTHER_FILES):
        try:
            shutil.copyfile(source(file), folder / file)
        except NotOnHub:
            if file in _FILES:
                raise
