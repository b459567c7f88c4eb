"""What `evaluate`, `tune` and `train` share for whole calls: their options, and their analysis."""

import math
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from streamemo.cli.options import option, print_message
from streamemo.errors import CorpusError, StreamemoError
from streamemo.text import count

if TYPE_CHECKING:
    from streamemo.model.model import Model
    from streamemo.monitor.alerts import Heard
    from streamemo.rules.rule_book import Rule
    from streamemo.training.calls.analysis import AnalysedCall, OpenFile
    from streamemo.training.calls.recordings import Recording
    from streamemo.training.evaluation.call_scores import Estimate

CALLS = "Whole calls"
MOST_LISTED = 20

Angry = Annotated[
    list[Path] | None,
    option(CALLS, "--angry", metavar="PATH...", help="Recordings, or folders, that should alert."),
]
Calm = Annotated[
    list[Path] | None,
    option(CALLS, "--calm", metavar="PATH...", help="Recordings, or folders, that should not."),
]
Roles = Annotated[
    str, option(CALLS, "--roles", metavar="ROLES", help="Of their channels, as in caller,agent.")
]
NamePatternText = Annotated[
    str | None,
    option(
        CALLS,
        "--name-pattern",
        metavar="PATTERN",
        help="If each side has a file, where its name gives the role, as in '{call}-{role}'.",
    ),
]
Verdicts = Annotated[
    Path | None, option(CALLS, "--store", metavar="FILE", help="Use the console's verdicts.")
]
ClipPlaces = Annotated[
    list[str] | None,
    option(
        CALLS,
        "--clips",
        metavar="DIR",
        help="With --store: the clips' folder, or a NATS URL.",
        show_default="the console's folder",
    ),
]


class CommandWithPaths(TyperCommand):
    """`--angry a b` is `--angry a --angry b`, so that a shell's `*` can follow it.

    Where a CORPUS may follow too, a later folder or manifest is one.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded: list[str] = []
        flag = None
        for word in args:
            is_corpus = self.name == "train" and (
                Path(word).is_dir() or word.lower().endswith(".csv")
            )
            if word.startswith("-"):
                flag = word if word in ("--angry", "--calm") else None
            elif flag and expanded[-1] != flag:
                flag = None if is_corpus else flag
                expanded += [flag] if flag else []
            expanded.append(word)
        return super().parse_args(ctx, expanded)


def labelled_recordings(
    context: typer.Context,
    angry: Sequence[Path] | None,
    calm: Sequence[Path] | None,
    store: Path | None,
    clips: Sequence[str] | None,
) -> list[Recording]:
    from streamemo.training.calls.recordings import find_recordings, judged_recordings

    if clips and not store:
        raise StreamemoError("--clips needs --store, which has their verdicts")
    recordings = find_recordings(angry or (), calm or ())
    if store:
        scratch = Path(context.with_resource(tempfile.TemporaryDirectory()))
        judged, n_missing = judged_recordings(store, clips or (), scratch)
        recordings += judged
        if n_missing:
            print_message(f"warning: {count(n_missing, 'clip')} with a verdict cannot be found")
    return recordings


def file_opener(roles: str, name_pattern: str | None) -> OpenFile:
    from streamemo.cli.listen_inputs import open_file
    from streamemo.sources.options import FeedOptions, parse_roles
    from streamemo.tagging.name_pattern import NamePattern

    pattern = NamePattern(name_pattern) if name_pattern else None
    return partial(open_file, options=FeedOptions(roles=parse_roles(roles)), pattern=pattern)


def analyse_calls[T](
    recordings: Sequence[Recording],
    model: Model,
    digest: Callable[[list[Heard]], T],
    open_file: OpenFile,
    workers: int | None,
    rule: Rule | None = None,
) -> list[AnalysedCall[T]]:
    """It tells of those that could not be analysed, and leaves them out."""
    from streamemo.cli.progress_bars import progress_bars
    from streamemo.training.calls.analysis import analyse

    n_jobs = workers or -1
    with progress_bars() as progress:
        analysis = analyse(
            recordings,
            model,
            digest,
            open_file=open_file,
            rule=rule,
            n_jobs=n_jobs,
            progress=progress,
        )
    for recording, reason in analysis.skipped.items():
        print_message(f"skipped {recording}: {reason}")
    if n_unnamed := sum(call.lacks_roles for call in analysis.calls):
        print_message(
            f"warning: both sides of {count(n_unnamed, 'call')} were analysed, though one may be "
            "the agent's: name them with --roles"
        )
    left = {call.recording.is_angry for call in analysis.calls}
    if lost := {recording.is_angry for recording in recordings} - left:
        raise CorpusError(f"none of the {'angry' if all(lost) else 'calm'} calls could be analysed")
    return analysis.calls


def warn_if_trained_on(model: Model, name: str, recordings: Sequence[Recording]) -> None:
    from streamemo.training.corpus.clips import Clip
    from streamemo.training.corpus.fingerprints import recognised

    clips = [Clip(recording.path, "") for recording in recordings]
    if known := recognised(model.provenance.fingerprints, clips):
        print_message(
            f"warning: {name} was trained on {count(len(known), 'recording')} of these, so it "
            "will do worse on new calls than these figures say"
        )


def with_interval(estimate: Estimate | None, form: str) -> str:
    if estimate is None:
        return "unknown"
    if estimate.high == math.inf:
        return f"{estimate.value:{form}} (too few to be sure)"
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def as_fields(name: str, estimate: Estimate | None) -> dict[str, object]:
    """For --json."""
    value, *interval = estimate or (None,)
    return {name: value, f"{name}_interval": interval or None}


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from streamemo.text import printable

    lines = [list(map(printable, line)) for line in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths, strict=True)).rstrip())
