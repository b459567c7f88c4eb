"""The part of `evaluate` that scores alerts on whole calls."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from streamemo.cli import call_options
from streamemo.cli.call_options import MOST_LISTED, as_fields, with_interval
from streamemo.cli.options import print_message
from streamemo.errors import StreamemoError
from streamemo.model.loading import load_model
from streamemo.model.model import Model
from streamemo.rules.rule_book import Rule
from streamemo.rules.rules_file import RulesFile
from streamemo.tags import parse_tag
from streamemo.text import clock, count, printable
from streamemo.training.calls.analysis import AnalysedCall, OpenFile
from streamemo.training.calls.recordings import Recording
from streamemo.training.evaluation.call_scores import median_of, rate_per_hour, share_of

ONLY_CLIPS = (
    "warning: clips are half a minute long, and most were chosen by an alert. They show which of "
    "the judged moments a model alerts on, but not its misses or its false alerts per hour"
)


@dataclass
class Scores:
    name: str
    calls: Sequence[AnalysedCall[int]]
    are_clips: bool

    def __post_init__(self) -> None:
        self.angry = [call for call in self.calls if call.recording.is_angry]
        self.calm = [call for call in self.calls if not call.recording.is_angry]
        self.calm_hours = sum(call.duration_s for call in self.calm) / 3600
        self.caught = share_of([call.n_alerts > 0 for call in self.angry])
        self.calm_alerted = share_of([call.n_alerts > 0 for call in self.calm])
        self.rate = rate_per_hour([call.n_alerts for call in self.calm], self.calm_hours)
        self.delay_s = median_of(
            [c.first_alert_s for c in self.angry if c.first_alert_s is not None]
        )
        if self.are_clips:
            self.rate = self.delay_s = None
        self.missed = [str(call.recording) for call in self.angry if not call.n_alerts]
        self.false = [call for call in self.calm if call.n_alerts]

    def as_json(self) -> dict[str, object]:
        return {
            "model": self.name,
            **as_fields("caught", self.caught),
            **as_fields("time_to_alert", self.delay_s),
            **as_fields("false_alerts_per_hour", self.rate),
            **as_fields("calm_alerted", self.calm_alerted),
            "calm_hours": self.calm_hours,
            "n_angry": len(self.angry),
            "n_calm": len(self.calm),
            "missed": list(map(printable, self.missed)),
            "falsely_alerted": [printable(str(call.recording)) for call in self.false],
        }


def evaluate_calls(
    recordings: Sequence[Recording],
    names: Sequence[str],
    *,
    open_file: OpenFile,
    rules: Path | None,
    tags: Sequence[str],
    are_clips: bool,
    as_json: bool,
    workers: int | None,
) -> None:
    models, scores = {name: load_model(name) for name in names}, []
    chosen = {name: _rule(rules, tags, model) for name, model in models.items()}
    for name, model in models.items():
        call_options.warn_if_trained_on(model, name, recordings)
        calls = call_options.analyse_calls(recordings, model, len, open_file, workers, chosen[name])
        recordings = [call.recording for call in calls]
        scores.append(Scores(name, calls, are_clips))
    if are_clips:
        print_message(ONLY_CLIPS)
    if as_json:
        each = [figures.as_json() for figures in scores]
        sys.stdout.buffer.write(msgspec.json.encode(each[0] | {"models": each}) + b"\n")
    else:
        _print(scores)


def _rule(path: Path | None, tags: Sequence[str], model: Model) -> Rule | None:
    if path is None:
        return None
    book = RulesFile(path, model.emotions).book
    rule = book.find(book.choose(dict(map(parse_tag, tags))).name)
    if rule is None:
        raise StreamemoError(f"no rule of {path} is for these calls: give their tags with --tag")
    print_message(f"by the rule {rule.alert.name}")
    return rule


def _print(scores: Sequence[Scores]) -> None:
    first = scores[0]
    print(
        f"{count(len(first.angry), 'angry call')}, and {count(len(first.calm), 'calm one')} of "
        f"{first.calm_hours:.2f} hours in all. Brackets give 95% intervals.\n"
    )
    rows = [
        ["Angry calls caught", *(with_interval(s.caught, ".0%") for s in scores)],
        ["Median seconds into the call", *(with_interval(s.delay_s, ".0f") for s in scores)],
        ["False alerts per hour", *(with_interval(s.rate, ".2f") for s in scores)],
        ["Calm calls alerted", *(with_interval(s.calm_alerted, ".1%") for s in scores)],
    ]
    call_options.print_table(["", *(s.name for s in scores)], rows)
    for each in scores:
        false = [f"{call.recording}, at {clock(call.first_alert_s or 0)}" for call in each.false]
        for what, names in (("missed", each.missed), ("alerted falsely on", false)):
            if names:
                print(f"\n{printable(each.name)} {what} {count(len(names), 'call')}:")
                more = [f"and {len(names) - MOST_LISTED:,} more, which --json lists"]
                for name in names[:MOST_LISTED] + more * (len(names) > MOST_LISTED):
                    print(f"  {printable(name)}")
