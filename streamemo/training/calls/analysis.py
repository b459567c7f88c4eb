"""Analyse labelled recordings as `listen` does, in parallel."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from joblib import Parallel, delayed

from streamemo.calls.call_table import CallTable
from streamemo.calls.summary import summarise
from streamemo.events import Event, Notice, NoticeKind
from streamemo.model.model import Model
from streamemo.monitor.alerts import Heard
from streamemo.rules.rule_book import Rule, RuleBook
from streamemo.runner.classify_file import events_of
from streamemo.runner.commands import AnalysisSettings
from streamemo.runner.runner import Runner
from streamemo.sources.source import Source
from streamemo.tags import TagFilter
from streamemo.text import encodable
from streamemo.training.calls.recordings import Recording
from streamemo.training.progress import Progress, silent

BATCH_BYTES, BATCH_RECORDINGS = 20_000_000, 25
SMALL_JOB_BYTES = 30_000_000  # analysed in less time than it takes to start other processes
NO_SPEECH = "no caller's speech was heard in it"
_FAILURES = (NoticeKind.SOURCE_ERROR, NoticeKind.STREAM_ERROR, NoticeKind.TRUNCATED)

OpenFile = Callable[[Path], Source]


@dataclass(frozen=True)
class AnalysedCall[T]:
    recording: Recording
    duration_s: float  # that was analysed
    n_alerts: int
    first_alert_s: float | None
    streams: list[T]  # what was made of the utterances of each that has any
    lacks_roles: bool = False  # it has two sides, and either may be the agent's


@dataclass
class Analysis[T]:
    calls: list[AnalysedCall[T]] = field(default_factory=list)
    skipped: dict[Recording, str] = field(default_factory=dict)


def analyse[T](
    recordings: Sequence[Recording],
    model: Model,
    digest: Callable[[list[Heard]], T],
    *,
    open_file: OpenFile,
    rule: Rule | None = None,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Analysis[T]:
    """`digest` runs beside the analysis, so that hours of utterances need not be held."""
    model.features.prepare()
    batches, n_bytes = [list[Recording]()], 0
    for recording in recordings:
        if len(batches[-1]) >= BATCH_RECORDINGS or n_bytes >= BATCH_BYTES * len(batches):
            batches.append([])
        batches[-1].append(recording)
        n_bytes += recording.path.stat().st_size if recording.path.is_file() else 0
    parallel = Parallel(n_jobs if n_bytes > SMALL_JOB_BYTES else 1, return_as="generator")
    jobs = (delayed(_analyse_batch)(b, model, digest, open_file, rule) for b in batches if b)
    whole = Analysis[T]()
    for part in parallel(jobs):
        whole.calls += part.calls
        whole.skipped |= part.skipped
        progress("The calls", (len(whole.calls) + len(whole.skipped)) / len(recordings), "")
    return whole


def _analyse_batch[T](
    recordings: list[Recording],
    model: Model,
    digest: Callable[[list[Heard]], T],
    open_file: OpenFile,
    rule: Rule | None,
) -> Analysis[T]:
    analysis = Analysis[T]()
    for recording in recordings:
        events, heard = _events(recording, model, open_file, rule)
        table, notices = CallTable(), [event for event in events if isinstance(event, Notice)]
        for event in events:
            table.add(event)
        calls = summarise([call for call in table.calls() if not call.is_left_out])
        duration_s = sum(call.duration_s - call.unanalysed_s for call in calls)
        if failure := next((n.message for n in notices if n.kind in _FAILURES), None):
            analysis.skipped[recording] = failure.removeprefix(encodable(f"{recording.path}: "))
            continue
        if not heard:  # its hours would count as calm, or it would count as a miss
            is_left_out = not calls and table.streams
            analysis.skipped[recording] = "it is an agent's side" if is_left_out else NO_SPEECH
            continue
        lacks_roles = any(n.kind == NoticeKind.ROLES_UNKNOWN for n in notices)
        alerts_s = [at_s for call in calls if (at_s := call.first_alert_s) is not None]
        n_alerts, streams = sum(call.n_alerts for call in calls), list(map(digest, heard.values()))
        first_s = min(alerts_s, default=None)
        analysis.calls.append(
            AnalysedCall(recording, duration_s, n_alerts, first_s, streams, lacks_roles)
        )
    return analysis


def _events(
    recording: Recording, model: Model, open_file: OpenFile, rule: Rule | None
) -> tuple[list[Event], dict[str, list[Heard]]]:
    heard = defaultdict(list)
    settings = AnalysisSettings(model, "", on_heard=lambda name, each: heard[name].append(each))
    runner = Runner([open_file(recording.path)], settings)
    if rule:
        runner.streams.apply_rules(RuleBook((replace(rule, tags=TagFilter({})),)))
    return events_of(runner), heard
