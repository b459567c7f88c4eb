"""The `tail` command."""

import contextlib
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from streamemo.cli.options import DEFAULT_LOG, LogOrUrl, TagChoices, print_message, split_commas
from streamemo.events import Alert, Event, Notice, NoticeKind, StreamEnd, StreamStart, tags_of
from streamemo.labels import canonical_label
from streamemo.readers.events import read_events
from streamemo.tags import TagFilter
from streamemo.text import without_credentials
from streamemo.views.event_text import describe_in_full, stream_label, time_of_day

Batch = list[tuple[bytes, Event]]


def tail(
    log: LogOrUrl = DEFAULT_LOG,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more, across rotation.")
    ] = False,
    last: Annotated[
        int | None,
        typer.Option(
            "--lines", "-n", metavar="N", min=0, help="Start with only the last N that match."
        ),
    ] = None,
    stream: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Only streams or calls with such a name.")
    ] = None,
    tag: TagChoices = None,
    emotion: Annotated[
        list[str] | None,
        typer.Option(metavar="EMOTIONS", help="Only utterances and alerts of these."),
    ] = None,
    alerts: Annotated[bool, typer.Option("--alerts", help="Only alerts.")] = False,
    dashboard: Annotated[
        bool, typer.Option("--dashboard", help="Show the dashboard, and follow.")
    ] = False,
) -> None:
    """Print a log's events: readably on a terminal, as JSON lines when piped.

    Example: streamemo tail calls.jsonl --follow --alerts
    """
    emotions = set(map(canonical_label, split_commas(emotion)))

    tags = TagFilter.parse(tag or ())
    is_tagged = _tag_matcher(tags)

    def matches(event: Event) -> bool:
        if tags and not (is_tagged(event) or (dashboard and event.stream is None)):
            return False
        if (alerts and not isinstance(event, Alert)) or (
            emotions and getattr(event, "emotion", None) not in emotions
        ):
            return False
        if stream is None or (dashboard and event.stream is None):
            return True
        return any(
            n and (n == stream or fnmatchcase(n, stream)) for n in (event.stream, event.call)
        )

    def read(follow: bool, warn: Callable[[str], None]) -> Iterator[Batch]:
        batches = read_events(log, follow=follow, warn=warn)
        if alerts or emotions or tags or stream is not None:
            batches = _filtered(batches, matches)
        return batches if last is None else _starting_late(batches, last)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        if dashboard:
            _show_dashboard(read, without_credentials(log))
        else:
            for batch in read(follow, print_message):
                _print(batch)


def _tag_matcher(tags: TagFilter) -> Callable[[Event], bool]:
    """An utterance has no tags of its own, so the open streams that match are remembered."""
    matching: set[tuple[str | None, str | None]] = set()

    def matches(event: Event) -> bool:
        key = event.node, event.stream
        if not isinstance(event, StreamStart | Alert | StreamEnd):
            return key in matching or tags.matches(tags_of(event))
        matching.discard(key)
        if (is_match := tags.matches(event.tags)) and not isinstance(event, StreamEnd):
            matching.add(key)
        return is_match

    return matches


def _filtered(batches: Iterator[Batch], matches: Callable[[Event], bool]) -> Iterator[Batch]:
    for batch in batches:
        kept = [pair for pair in batch if matches(pair[1])]
        if kept or not batch:
            yield kept


def _starting_late(batches: Iterator[Batch], n_events: int) -> Iterator[Batch]:
    yield list(deque((pair for batch in iter(batches.__next__, []) for pair in batch), n_events))
    yield from batches


def _print(batch: Batch) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(b"".join([line.rstrip() + b"\n" for line, _ in batch]))
    elif batch:
        from rich.console import Console
        from rich.text import Text

        lines = [
            Text.assemble(f"{time_of_day(e)}  {stream_label(e)}  ", describe_in_full(e))
            for _, e in batch
        ]
        Console().print(Text("\n").join(lines), soft_wrap=True)
    sys.stdout.flush()


def _show_dashboard(
    read: Callable[[bool, Callable[[str], None]], Iterator[Batch]], name: str
) -> None:
    from rich.console import Console

    from streamemo.views.dashboard.screen import Dashboard

    board = Dashboard(name)
    if not sys.stdout.isatty():
        for batch in read(False, print_message):
            board.write([event for _, event in batch])
        console = Console()
        console.print(board.render(console.width, max(console.height, 40), final=True))
        return

    def warn(message: str) -> None:
        board.write([Notice(kind=NoticeKind.READING, message=message)])

    with contextlib.closing(board):
        board.show(lambda: signal.raise_signal(signal.SIGINT))
        for batch in read(True, warn):
            board.write([event for _, event in batch])
        while True:  # a pipe has ended, but its picture stays until the user quits
            time.sleep(0.2)
