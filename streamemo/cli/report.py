"""The `report` command."""

import gc
import itertools
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli.options import LogOrUrl, print_message
from streamemo.errors import StreamemoError
from streamemo.files import check_writable, write_whole
from streamemo.readers.events import read_events


def report(
    log: LogOrUrl,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")
    ],
    day: Annotated[
        str | None,
        typer.Option(
            "--day", metavar="DAY", help="Only today, yesterday or a YYYY-MM-DD, in local time."
        ),
    ] = None,
) -> None:
    """Write a page of calls ranked by trouble, each with its emotion timeline.

    Example: streamemo report calls.jsonl --day yesterday -o yesterday.html
    """
    from streamemo.views.report import Report

    check_writable(output, not_over=[Path(log)])
    try:
        page = Report(_parse_day(day) if day else None)
    except ValueError, OverflowError:
        raise StreamemoError(f"--day takes today, yesterday or YYYY-MM-DD, not {day!r}") from None
    gc.disable()  # nearly all that it makes is kept, so collecting would only cost time
    skipped = itertools.count()
    for batch in read_events(log, follow=False, warn=print_message, skipped=skipped.__next__):
        for _, event in batch:
            page.table.add(event)
    write_whole(output, page.to_html(n_skipped_lines=next(skipped)))
    print_message(f"wrote {output}")


def _parse_day(text: str) -> date:
    days_ago = {"today": 0, "yesterday": 1}.get(text.lower())
    return date.fromisoformat(text) if days_ago is None else date.today() - timedelta(days_ago)
