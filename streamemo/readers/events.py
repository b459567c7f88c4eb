"""Parse the lines of a log or a NATS stream as events, and tell of those that are not."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from streamemo.calls.call_table import CallTable
from streamemo.errors import SinkError
from streamemo.events import Event, NewerEvent, parse_event
from streamemo.readers import log
from streamemo.readers.log_order import oldest_first
from streamemo.text import is_url, without_credentials

MOST_WARNINGS = 5


def read_events(
    where: str,
    *,
    follow: bool,
    warn: Callable[[str], None],
    skipped: Callable[[], object] = lambda: None,
    copy_of: Path | None = None,
) -> Iterator[list[tuple[bytes, Event]]]:
    """Batches of lines with their events. An empty batch says that there is no more for now.

    `skipped` is called for every line that is not an event, and `warn` for the first few.
    Lines that the log shares with one that it is a `copy_of` are left out.
    """
    name = without_credentials(where)
    if is_url(where):
        from streamemo.readers import nats

        batches = nats.read_lines(where, follow, warn)
    else:
        batches = log.read_lines(Path(where), follow)
        batches = log.without_shared_start(batches, copy_of) if copy_of else batches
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
                    problems.append(
                        f"line {number} of {name} is not an event and was skipped: {error}"
                    )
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


def fold_logs(names: Sequence[str], table: CallTable, warn: Callable[[str], None]) -> int:
    """Add every event to the table. Returns how many lines were not events."""
    skipped, add = itertools.count(), table.add
    for name, copy_of in oldest_first(names):
        for batch in read_events(
            name, follow=False, warn=warn, skipped=skipped.__next__, copy_of=copy_of
        ):
            for _, event in batch:
                add(event)
    return next(skipped)
