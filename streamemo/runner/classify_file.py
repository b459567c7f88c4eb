"""Classify a recording from Python, exactly as `listen` would."""

from collections.abc import Sequence
from pathlib import Path

from streamemo.errors import SourceError
from streamemo.events import Event, Notice, NoticeKind
from streamemo.model.model import Model
from streamemo.monitor.alert_rule import AlertRule
from streamemo.runner.commands import AnalysisSettings
from streamemo.runner.runner import Runner
from streamemo.sources.opening import open_path
from streamemo.sources.options import FeedOptions, parse_roles


class _Collector(list[Event]):
    def write(self, events: Sequence[Event]) -> None:
        self.extend(events)

    def close(self) -> None:
        pass


def classify_file(
    model: Model,
    path: str | Path,
    alert: AlertRule | None = None,
    *,
    roles: str | Sequence[str] = (),
    analyse_agents: bool = False,
) -> list[Event]:
    """The events of every channel of an audio file, or of every flow of a capture.

    `roles` name its channels or sides as `--roles` does: "caller,agent" or ["caller", "agent"].
    """
    analysis = AnalysisSettings(model, model.provenance.method, alert, analyse_agents)
    options = FeedOptions(roles=parse_roles(roles if isinstance(roles, str) else ",".join(roles)))
    events = events_of(Runner([open_path(Path(path), options)], analysis))
    for event in events:
        if isinstance(event, Notice) and event.kind == NoticeKind.SOURCE_ERROR:
            error = SourceError(event.message)
            if event.traceback:
                error.add_note(event.traceback)
            raise error
    return events


def events_of(runner: Runner) -> list[Event]:
    """Runs it."""
    runner.sinks.append(events := _Collector())
    runner.run()
    return list(events)
