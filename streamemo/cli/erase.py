"""The `erase` command."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamemo.cli import keep_all_objects
from streamemo.cli.console_options import DEFAULT_STORE, STORE_VARIABLE
from streamemo.cli.options import TagChoices
from streamemo.errors import StreamemoError
from streamemo.tags import TagFilter, as_logged
from streamemo.text import count, printable, without_credentials

if TYPE_CHECKING:
    from streamemo.calls.call_record import CallRecord
    from streamemo.erasing.choice import Survey
    from streamemo.erasing.clips_and_console import ClipsAndConsole
    from streamemo.erasing.rewriting import Log

MOST_LISTED = 20
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
OUT_OF_REACH = (
    "It cannot reach a NATS stream, alerts that were posted, reports, backups or the recordings "
    "themselves. A recording that is still on disk will be analysed again by the next batch."
)


def erase(
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="LOG...", help="Event logs, with those that were rotated."),
    ] = None,
    call: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="The call with this id, as a report gives it."),
    ] = None,
    tag: TagChoices = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="All that is older than this, as in 36h, 30d or 8w."),
    ] = None,
    clips: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Delete their clips from here too; or a NATS URL."),
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar=STORE_VARIABLE,
            help="Remove them from the console's database too, with their verdicts and notes.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")
    ] = False,
) -> None:
    """Remove calls for good from logs, clips and the console, which may all be in use meanwhile.

    Example: streamemo erase calls.jsonl* --tag customer=C-1042
    """
    from streamemo.erasing.choice import Choice, Survey
    from streamemo.erasing.clips_and_console import ClipsAndConsole
    from streamemo.erasing.rewriting import erase_lines
    from streamemo.readers.log_order import oldest_first

    if [bool(call), bool(tag), bool(older_than)].count(True) != 1:
        raise StreamemoError("say what to erase with one of --call, --tag and --older-than")
    logs = logs or []
    if not (logs or store):
        raise StreamemoError("name the logs to erase from, or the console's database with --store")
    for name in logs:
        if not Path(name).is_file():
            raise StreamemoError(
                f"cannot erase from {without_credentials(name)}: it is not a file on disk"
            )
    before = _cut_off(older_than) if older_than else None
    survey = Survey(Choice(list(map(as_logged, call or ())), TagFilter.parse(tag or ()), before))
    keep_all_objects()
    others = ClipsAndConsole(clips or [], store, survey, dry_run)
    names = [log.name for log in oldest_first(logs)]
    done = erase_lines(names, survey, dry_run=dry_run, first=others.erase)
    others.scrub()

    lines = [*_account(survey, done, dry_run, others.n_calls + others.n_clips)]
    lines += _account_of_others(others, dry_run)
    print(*map(printable, lines), OUT_OF_REACH, sep="\n")


def _account_of_others(others: ClipsAndConsole, dry_run: bool) -> Iterator[str]:
    erased = "would be erased" if dry_run else "erased"
    if others.store:
        yield f"{others.store}: {count(others.n_calls, 'call')} {erased}, with any verdicts"
    elif DEFAULT_STORE.exists():
        yield f"The console's database was left as it is. Add --store {DEFAULT_STORE}"
    if others.places:
        yield f"{count(others.n_clips, 'clip')} {erased}"
    if others.left_clips:
        yield "These clips were not found in any --clips. If they are elsewhere, delete them:"
        yield from _listed(others.left_clips)


def _account(survey: Survey, logs: Sequence[Log], dry_run: bool, n_others: int) -> Iterator[str]:
    from streamemo.calls.selection import no_such_tag
    from streamemo.readers.log_order import rotated_beside

    calls = [c for c in survey.calls if not all(stream.is_replaced for stream in c.streams)]
    if any(log.n_erased for log in logs):
        failed = f", and notices about {count(len(survey.failures), 'file')}" * bool(
            survey.failures
        )
        yield f"{'Would erase' if dry_run else 'Erased'} {count(len(calls), 'call')}{failed}."
        yield from _listed([*map(_describe, calls), *survey.failures.values()])
        for log in logs:
            yield f"{log.name}: {log.n_erased:,} of {count(len(log.subjects), 'line')}"
    elif not n_others:
        unknown = [key for key in survey.choice.tags.values if key not in survey.table.tag_keys()]
        yield "Nothing matched, so nothing was erased." + "".join(
            no_such_tag(key, survey.table) for key in unknown
        )
    if n_open := sum(any(s.is_live and not s.is_replaced for s in c.streams) for c in calls):
        yield f"{count(n_open, 'call')} had not ended. If one is going on, erase it again later."
    if lookalikes := survey.lookalikes():
        yield "These lack the tag, but have its value in their names. Use --call if they should go:"
        yield from _listed(lookalikes)
    if others := rotated_beside([log.name for log in logs]):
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
