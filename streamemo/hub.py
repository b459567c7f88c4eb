"""Fetch a file from the Hugging Face hub, or from the copy that is kept of it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import huggingface_hub

from streamemo.errors import ModelError

REACH_S = 15.0


class NotOnHub(ModelError):
    """The repository is there, but it has no such file."""


def fetch(
    repository: str,
    file: str,
    revision: str | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Path:
    """A file that was fetched before needs no network. An error's message is only its cause."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        _reach(huggingface_hub.hf_hub_url(repository, file, revision=revision))
        tell(f"fetching {file} of {repository}, which is needed only once")
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except huggingface_hub.errors.EntryNotFoundError as error:
        raise NotOnHub(f"it has no {file}") from error
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        raise ModelError(type(error).__name__) from error


def _reach(url: str) -> None:
    """Fail within `REACH_S`. With no network, the download itself retries for minutes."""
    outcome: Future[object] = Future()

    def ask() -> None:
        try:
            outcome.set_result(huggingface_hub.get_hf_file_metadata(url, timeout=REACH_S))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    outcome.result(REACH_S)
