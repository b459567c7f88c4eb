"""Errors that a user can cause. The command line prints each as one line."""

import importlib
from types import ModuleType


class StreamemoError(Exception):
    """The message names the cause and, where there is one, the fix."""


class ModelError(StreamemoError):
    """A model file, or the encoder that it needs, cannot be used."""


class SourceError(StreamemoError):
    """Audio cannot be read or received."""


class SinkError(StreamemoError):
    """Events cannot be written, sent or read back."""


class StoreError(StreamemoError):
    """The console's database cannot be read or written."""


class CorpusError(StreamemoError):
    """Labelled clips cannot be read, or are too few to learn from."""


def describe_failure(error: Exception) -> str:
    """For the notice about an error that nobody expected."""
    return f"the stream failed ({type(error).__name__}: {error})"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise StreamemoError(
            f"{purpose} needs the '{extra}' extra: run pip install '.[{extra}]' in the checkout"
        ) from error
