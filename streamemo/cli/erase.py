"""The `erase` command."""

import glob
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamemo.cli import keep_all_objects
from streamemo.cli.options import TagChoices
from streamemo.errors import StreamemoError
from streamemo.tags import TagFilter, as_logged
from streamemo.text import count, printable, without_credentials

if TYPE_CHECKING:
    from streamemo.calls.call_record import CallRecord
    from streamemo.erasing.choice import Survey
    from streamemo.erasing.rewriting import Log

MOST_LISTED = 20
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
OUT_OF_REACH = (
    "It cannot reach a NATS stream, alerts that were posted, reports, backups or the recordings "
    "themselves. A recording that is still on disk will be analysed again by the next batch."
)


def erase(
    logs: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="Event logs, with those that were rotated."),
    ],
    call: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="The call with this id, as a report gives it."),
    ] = None,
    tag: TagChoices = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="All that is older than this, as in 36h, 30d or 8w."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")
    ] = False,
) -> None:
    """Remove calls from logs for good. Monitors may go on writing to them meanwhile.

    Example: streamemo erase calls.jsonl* --tag customer=C-1042
    """
    from streamemo.erasing.choice import Choice, Survey
    from streamemo.erasing.rewriting import erase_lines
    from streamemo.readers.log_order import oldest_first

    if [bool(call), bool(tag), bool(older_than)].count(True) != 1:
        raise StreamemoError("say what to erase with one of --call, --tag and --older-than")
    for name in logs:
        if not Path(name).is_file():
            raise StreamemoError(
                f"cannot erase from {without_credentials(name)}: it is not a file on disk"
            )
    before = _cut_off(older_than) if older_than else None
    survey = Survey(Choice(list(map(as_logged, call or ())), TagFilter.parse(tag or ()), before))
    keep_all_objects()
    done = erase_lines([log.name for log in oldest_first(logs)], survey, dry_run=dry_run)

    print(*map(printable, _account(survey, done, dry_run)), OUT_OF_REACH, sep="\n")


def _account(survey: Survey, logs: Sequence[Log], dry_run: bool) -> Iterator[str]:
    from streamemo.calls.selection import no_such_tag

    calls = [c for c in survey.calls if not all(stream.is_replaced for stream in c.streams)]
    if any(log.n_erased for log in logs):
        failed = f", and notices about {count(len(survey.failures), 'file')}" * bool(
            survey.failures
        )
        yield f"{'Would erase' if dry_run else 'Erased'} {count(len(calls), 'call')}{failed}."
        yield from _listed([*map(_describe, calls), *survey.failures.values()])
        for log in logs:
            yield f"{log.name}: {log.n_erased:,} of {count(len(log.subjects), 'line')}"
    else:
        unknown = [key for key in survey.choice.tags.values if key not in survey.table.tag_keys()]
        yield "Nothing matched, so nothing was erased." + "".join(
            no_such_tag(key, survey.table) for key in unknown
        )
    if n_open := sum(any(s.is_live and not s.is_replaced for s in c.streams) for c in calls):
        yield f"{count(n_open, 'call')} had not ended. If one is going on, erase it again later."
    if lookalikes := survey.lookalikes():
        yield "These lack the tag, but have its value in their names. Use --call if they should go:"
        yield from _listed(lookalikes)
    if others := _rotated_beside([log.name for log in logs]):
        yield f"These were not named, and may hold more: {', '.join(others)}"


def _cut_off(age: str) -> datetime:
    match = re.fullmatch(r"(\d{1,4}) ?(h|hours?|d|days?|w|weeks?)", age.strip().lower())
    if not match:
        raise StreamemoError(f"--older-than takes an age such as 36h, 30d or 8w, not {age!r}")
    return datetime.now(UTC) - timedelta(**{_UNITS[match[2][0]]: int(match[1])})


def _describe(call: CallRecord) -> str:
    return f"{call.began.astimezone():%Y-%m-%d %H:%M}  {call.name}" if call.began else call.name


def _listed(texts: Sequence[str]) -> list[str]:
    more = [f"and {len(texts) - MOST_LISTED:,} more"] * (len(texts) > MOST_LISTED)
    return [f"  {text}" for text in (*texts[:MOST_LISTED], *more)]


def _rotated_beside(logs: Sequence[str]) -> list[str]:
    named = {Path(name).resolve() for name in logs}
    found = {other for name in logs for other in glob.glob(glob.escape(name) + "[.-][0-9g]*")}
    return sorted(other for other in found if Path(other).resolve() not in named)
