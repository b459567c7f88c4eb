"""The `report` command."""

from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli import keep_all_objects
from streamemo.cli.options import RecordingUrlTemplate, TagChoices, print_message, split_commas
from streamemo.errors import StreamemoError
from streamemo.files import check_writable, write_whole
from streamemo.tags import TagFilter, tag_key
from streamemo.text import count

HTML, CSV = (".html", ".htm", ""), ".csv"
MOST_FAILURES_TOLD = 10


def report(
    logs: Annotated[
        list[str],
        typer.Argument(
            metavar="LOG...",
            help="Event logs in any order, gzipped or not; - for standard input; or a NATS URL.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="FILE.html or FILE.csv.")
    ],
    day: Annotated[
        str | None,
        typer.Option(
            "--day", metavar="DAY", help="Only today, yesterday or a YYYY-MM-DD, in local time."
        ),
    ] = None,
    tag: TagChoices = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY|hour|day",
            help="Break the calls down by a tag or by time. CSV then has a row for each group.",
        ),
    ] = None,
    recording_url: RecordingUrlTemplate = None,
) -> None:
    """Write a page or a CSV file of calls: the worst first, and totals by tag, hour and day.

    Example: streamemo report calls.jsonl* --day yesterday -o yesterday.html
    """
    from streamemo.calls.selection import Selection, no_such_tag
    from streamemo.calls.totals import DAY, HOUR
    from streamemo.readers.events import fold_logs
    from streamemo.tagging.recording_url import RecordingUrl
    from streamemo.views.report import csv_file

    check_writable(output, not_over=map(Path, logs))
    if output.suffix.lower() not in (*HTML, CSV):
        raise StreamemoError(f"cannot write {output}: a report is FILE.html or FILE.csv")
    selection = Selection(_parse_day(day) if day else None, TagFilter.parse(tag or ()))
    keys = list(dict.fromkeys(map(tag_key, split_commas(by))))
    urls = RecordingUrl(recording_url) if recording_url else None
    keep_all_objects()
    n_skipped = fold_logs(logs, selection.table, print_message)
    calls = selection.calls()
    failures = selection.failures(calls)
    for key in keys if calls else ():
        if key not in (HOUR, DAY) and key not in selection.table.tag_keys():
            raise StreamemoError(f"cannot break down by {key}.{no_such_tag(key, selection.table)}")
    if output.suffix.lower() in HTML:
        from streamemo.views.report.page import to_html

        write_whole(output, to_html(selection, calls, failures, keys, urls, n_skipped))
    elif keys:
        write_whole(output, csv_file.groups_csv(calls, keys))
    else:
        columns, n_left_out = csv_file.tag_columns(call.tags for call in calls)
        write_whole(output, csv_file.calls_csv(calls, columns, urls))
        if n_left_out:
            print_message(f"there is no column for the {count(n_left_out, 'rarest tag')}")
    print_message(f"wrote {output}, with {count(len(calls), 'call')}")
    if failures:
        print_message(f"{count(len(failures), 'recording')} could not be analysed in full:")
        for failure in failures[:MOST_FAILURES_TOLD]:
            print_message(f"  {failure}")
        if len(failures) > MOST_FAILURES_TOLD:
            print_message("  and more, which a report as HTML lists")
    if not calls:
        raise StreamemoError(selection.explain_emptiness())


def _parse_day(text: str) -> date:
    days_ago = {"today": 0, "yesterday": 1}.get(text.lower())
    try:
        return date.fromisoformat(text) if days_ago is None else date.today() - timedelta(days_ago)
    except ValueError:
        raise StreamemoError(f"--day takes today, yesterday or YYYY-MM-DD, not {text!r}") from None
