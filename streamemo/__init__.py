"""A real-time speech emotion monitor.

monitor = streamemo.Monitor(streamemo.load_model("default"), sample_rate=8000)
for chunk in chunks:
    for event in monitor.feed(chunk):
        print(event)
events = monitor.close()
"""

import importlib
from typing import TYPE_CHECKING, Any

from streamemo.errors import StreamemoError
from streamemo.events import (
    Alert,
    AlertEnd,
    AlertEndReason,
    Cue,
    EndReason,
    Event,
    Notice,
    NoticeKind,
    StreamEnd,
    StreamStart,
    Utterance,
    parse_event,
)
from streamemo.monitor.alert_rule import AlertRule
from streamemo.words.examples import Phrases

if TYPE_CHECKING:
    from streamemo.audio.levels import Levels
    from streamemo.model.loading import load_model
    from streamemo.model.model import Model
    from streamemo.monitor.monitor import Monitor
    from streamemo.runner.classify_file import classify_file
    from streamemo.words.cue_finder import CueFinder

__all__ = [
    "Alert",
    "AlertEnd",
    "AlertEndReason",
    "AlertRule",
    "Cue",
    "CueFinder",
    "EndReason",
    "Event",
    "Levels",
    "Model",
    "Monitor",
    "Notice",
    "NoticeKind",
    "Phrases",
    "StreamEnd",
    "StreamStart",
    "StreamemoError",
    "Utterance",
    "classify_file",
    "load_model",
    "parse_event",
]
# These load NumPy, which `tail` does not need and `listen` must first limit to one thread.
_LAZY = {
    "CueFinder": "words.cue_finder",
    "Levels": "audio.levels",
    "Model": "model.model",
    "load_model": "model.loading",
    "Monitor": "monitor.monitor",
    "classify_file": "runner.classify_file",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'streamemo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"streamemo.{_LAZY[name]}"), name)
