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

if TYPE_CHECKING:
    from streamemo.audio.levels import Levels
    from streamemo.model.loading import load_model
    from streamemo.model.model import Model
    from streamemo.monitor.monitor import Monitor
    from streamemo.runner.classify_file import classify_file

__all__ = [
    "Alert",
    "AlertEnd",
    "AlertEndReason",
    "AlertRule",
    "EndReason",
    "Event",
    "Levels",
    "Model",
    "Monitor",
    "Notice",
    "NoticeKind",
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
