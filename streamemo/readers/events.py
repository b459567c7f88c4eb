"""Parse the lines of a log or a NATS stream as events, and tell of those that are not."""

from collections.abc import Callable, Iterator
from pathlib import Path

from streamemo.errors import SinkError
from streamemo.events import Event, NewerEvent, parse_event
from streamemo.readers import log
from streamemo.text import is_url, without_credentials

MOST_WARNINGS = 5


def read_events(
    where: str,
    *,
    follow: bool,
    warn: Callable[[str], None],
    skipped: Callable[[], object] = lambda: None,
) -> Iterator[list[tuple[bytes, Event]]]:
    """Batches of lines with their events. An empty batch says that there is no more for now.

    `skipped` is called for every line that is not an event, and `warn` for the first few.
    """
    name = without_credentials(where)
    if is_url(where):
        from streamemo.readers import nats

        batches = nats.read_lines(where, follow, warn)
    else:
        batches = log.read_lines(Path(where), follow)
    n_lines = n_events = 0
    problems: list[str] = []  # held back until an event shows that this is a log at all
    for lines in batches:
        batch = []
        for number, line in enumerate(lines, n_lines + 1):
            try:
                batch.append((line, parse_event(line)))
            except NewerEvent as error:
                if batch:
                    yield batch
                raise SinkError(f"cannot read line {number} of {name}: {error}") from None
            except (ValueError, RecursionError) as error:
                if not line.strip():
                    continue
                skipped()
                if len(problems) < MOST_WARNINGS:
                    problems.append(f"line {number} is not an event and was skipped: {error}")
        n_lines, n_events = n_lines + len(lines), n_events + len(batch)
        if n_events:
            for index, problem in enumerate(problems):
                if problem:
                    warn(problem + " (any more go unmentioned)" * (index == MOST_WARNINGS - 1))
                    problems[index] = ""
        elif problems and not lines:
            raise SinkError(f"{name} is not an event log: none of its lines is a UTF-8 JSON event")
        if batch or not lines:
            yield batch
