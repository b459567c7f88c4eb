"""Add the fields that only the runner knows: the time, the node and the id."""

import itertools
from datetime import datetime

from msgspec.structs import replace

from streamemo.events import Alert, AlertEnd, Event, StreamStart

MOST_REMEMBERED = 50_000  # a stream may be continued after it ends, so it is not forgotten then


class EventStamps:
    """With a `node`, events carry its name and an id. Alerts and their ends always have an id."""

    def __init__(self, run_id: str, node: str | None) -> None:
        self._run_id, self._node = run_id, node
        self._numbers = itertools.count(1)
        self._origins: dict[str, str] = {}  # the caller's first stream, for each that continues one
        self._alert_ids: dict[str, str] = {}  # by the caller's first stream

    def stamp(self, event: Event, now: datetime) -> Event:
        event_id = None
        if isinstance(event, AlertEnd):
            event_id = self._alert_ids.pop(self._origin(event.stream), None)
        elif isinstance(event, StreamStart) and event.continues:
            _remember(self._origins, str(event.stream), self._origin(event.continues))
        if event_id is None and (self._node or isinstance(event, Alert)):
            event_id = f"{self._run_id}-{next(self._numbers)}"
        if event_id and isinstance(event, Alert):
            _remember(self._alert_ids, self._origin(event.stream), event_id)
        return replace(event, time=now, node=self._node, id=event_id)

    def _origin(self, stream: str | None) -> str:
        return self._origins.get(str(stream), str(stream))


def _remember(table: dict[str, str], key: str, value: str) -> None:
    table[key] = value
    if len(table) > MOST_REMEMBERED:
        del table[next(iter(table))]
