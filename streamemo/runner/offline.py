"""Classify a recording from Python, exactly as `listen` would."""

from collections.abc import Sequence
from pathlib import Path

from streamemo.errors import SourceError
from streamemo.events import Event, Notice
from streamemo.model.model import Model
from streamemo.monitor.alerts import AlertRule
from streamemo.runner.runner import SOURCE_ERROR, Runner
from streamemo.runner.worker import Analysis
from streamemo.sources.opening import open_path
from streamemo.sources.options import FeedOptions


class _Collector(list[Event]):
    def write(self, events: Sequence[Event]) -> None:
        self.extend(events)

    def close(self) -> None:
        pass


def classify_file(model: Model, path: str | Path, alert: AlertRule | None = None) -> list[Event]:
    """The events of every channel of an audio file, or of every flow of a capture."""
    analysis = Analysis(model, model.provenance.method, alert)
    runner, events = Runner([open_path(Path(path), FeedOptions())], analysis), _Collector()
    runner.sinks.append(events)
    runner.run()
    for event in events:
        if isinstance(event, Notice) and event.kind == SOURCE_ERROR:
            raise SourceError(event.message)
    return list(events)
