"""The `tune` command."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from streamemo.cli import call_options, training_options
from streamemo.cli.call_options import as_fields, with_interval
from streamemo.cli.options import EncoderFolder, ModelName, print_message
from streamemo.errors import StreamemoError
from streamemo.files import check_writable, write_whole
from streamemo.monitor.alert_rule import NamedRule
from streamemo.text import printable

if TYPE_CHECKING:
    from streamemo.model.model import Model
    from streamemo.rules.rule_book import RuleBook
    from streamemo.training.calls.recordings import Recording
    from streamemo.training.evaluation.tuning import Point

BAR = 20
NO_MISSES = (
    "Verdicts on alerts say nothing of the calls that were missed. So this can only make the alert "
    "stricter: to catch more, tune on whole calls with --angry and --calm."
)


def tune(
    context: typer.Context,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="The rules file to write or update."),
    ],
    angry: call_options.Angry = None,
    calm: call_options.Calm = None,
    store: call_options.Verdicts = None,
    budget: Annotated[
        float,
        typer.Option(metavar="RATE", help="False alerts that you accept in an hour of calm calls."),
    ] = 0.1,
    rule: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Of the file's rules.", show_default="the one with no tags"
        ),
    ] = None,
    model: ModelName = "default",
    roles: call_options.Roles = "",
    encoder_dir: EncoderFolder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    workers: training_options.Workers = None,
) -> None:
    """Find the sensitivity that catches the most within a budget of false alerts.

    Example: streamemo tune --angry angry --calm calm --budget 0.1 -o rules.toml
    """
    from streamemo.model.loading import load_model
    from streamemo.rules.editing import with_sensitivity
    from streamemo.rules.parsing import parse_rules
    from streamemo.rules.rule_book import RuleBook
    from streamemo.rules.rules_file import read_rules
    from streamemo.training.evaluation.tuning import choose

    if not (bool(angry and calm) != bool(store) and bool(angry) == bool(calm)):
        raise StreamemoError("tune on both --angry and --calm, or else on --store")
    if not 0 < budget < 1e6:
        raise StreamemoError("--budget takes a number above 0, as in 0.1 for one in ten hours")
    check_writable(output)
    loaded, has_rules = load_model(model), output.exists() and output.stat().st_size > 0
    book, text = read_rules(output, loaded.emotions) if has_rules else (RuleBook(), "")
    tuned = _rule_to_tune(book, rule)
    if store:
        points, hours, present = _on_verdicts(store, tuned, is_general=not (rule and book.rules))
    else:
        recordings = call_options.labelled_recordings(context, angry, calm, None, None)
        call_options.warn_if_trained_on(loaded, model, recordings)
        points, hours = _on_calls(recordings, loaded, tuned, roles, workers)
        present = tuned.sensitivity
    chosen = choose(points, budget, present)
    rate = with_interval(chosen.false_alerts_per_hour, ".2f")
    comment = f"tuned: {rate} false alerts per hour, in {hours:.1f} hours"
    text = with_sensitivity(text, str(tuned.name), chosen.sensitivity, comment)
    parse_rules(text, loaded.emotions)
    write_whole(output, text.encode())
    remarks = _remarks(chosen, budget, hours, present, bool(store))
    if as_json:
        _print_json(points, chosen, budget, hours, remarks)
    else:
        _print_curve(points, chosen, hours)
        print("", *map(printable, remarks), sep="\n")
    print_message(f"wrote the rule {tuned.name} to {output}; use it with listen --rules")


def _rule_to_tune(book: RuleBook, name: str | None) -> NamedRule:
    names = [str(rule.alert.name) for rule in book.rules]
    if name and book.rules:
        if not (rule := book.find(name)):
            raise StreamemoError(f"there is no rule {name}: the file has {', '.join(names)}")
        return rule.alert
    if (general := book.choose({})).name:
        return general
    if "default" in names:
        raise StreamemoError(f"say which rule to tune with --rule: {', '.join(names)}")
    return NamedRule(name or "default")


def _on_calls(
    recordings: Sequence[Recording], model: Model, rule: NamedRule, roles: str, workers: int | None
) -> tuple[list[Point], float]:
    from streamemo.training.evaluation import tuning

    sensitivities = sorted({*tuning.SENSITIVITIES, rule.sensitivity})
    sweep = partial(tuning.alerts_by_sensitivity, model, rule.seconds, sensitivities)
    calls = call_options.analyse_calls(recordings, model, sweep, roles, workers)
    if len({call.recording.is_angry for call in calls}) < 2:
        raise StreamemoError("tuning needs an angry call and a calm one that can be analysed")
    hours = sum(call.duration_s for call in calls if not call.recording.is_angry) / 3600
    return tuning.curve_of_calls(calls, sensitivities, hours), hours


def _on_verdicts(
    store: Path, rule: NamedRule, is_general: bool
) -> tuple[list[Point], float, float]:
    """Also the sensitivity at which those alerts were raised."""
    from streamemo.console.store import database, verdicts
    from streamemo.training.evaluation.tuning import curve_of_verdicts

    database.prepare(store, create=False)
    with database.connect(store) as db:
        judged = verdicts.judged_alerts(db, rule.name)
        judged = judged or (verdicts.judged_alerts(db, None) if is_general else None)
    if judged is None or not (points := curve_of_verdicts(judged)):
        raise StreamemoError(f"no alert of that rule has a verdict in {store}: give some in Review")
    setting = judged.setting
    n_judged = sum(verdict is not None for _, verdict in judged.alerts)
    print_message(
        f"{n_judged:,} of {len(judged.alerts):,} alerts have a verdict, from the model "
        f"{setting.model} at a sensitivity of {setting.sensitivity:g}"
    )
    return points, judged.hours, setting.sensitivity


def _remarks(
    chosen: Point,
    budget: float,
    hours: float,
    present: float,
    is_from_verdicts: bool,
) -> list[str]:
    from streamemo.training.evaluation.call_scores import hours_to_show

    rate, change = chosen.false_alerts_per_hour, f"goes from {present:g} to"
    change = "stays at" if chosen.sensitivity == present else change
    remarks = [
        f"For a budget of {budget:g} an hour, the sensitivity {change} {chosen.sensitivity:g}."
    ]
    if rate.value > budget:
        remarks.append(
            "Even the strictest is over the budget. Check that the calm calls are calm, or adapt "
            "the model to them with `streamemo train --from`."
        )
    elif hours < (needed := hours_to_show(budget)):
        remarks.append(
            f"{hours:.2f} hours of calm calls are too few to support that budget. It needs "
            f"{needed:.1f} hours at least, so the threshold was not lowered."
        )
    elif rate.high > budget:
        remarks.append(
            f"The true rate may be as high as {rate.high:.2f}, so the threshold was not lowered. "
            "More calm calls would narrow that."
        )
    return remarks + [NO_MISSES] * is_from_verdicts


def _print_curve(points: Sequence[Point], chosen: Point, hours: float) -> None:
    is_known = chosen.caught is not None
    rows = []
    for point in points:
        share = point.caught if is_known else point.kept
        rows.append(
            [
                f"{'>' if point is chosen else ' '} {point.sensitivity:g}",
                with_interval(point.false_alerts_per_hour, ".2f"),
                with_interval(share, ".0%"),
                "#" * round(BAR * share.value) if share else "",
            ]
        )
    print(f"In {hours:.2f} hours of calls. Brackets give 95% intervals.\n")
    gains = "Angry calls caught" if is_known else "Right alerts kept"
    call_options.print_table(["Sensitivity", "False alerts per hour", gains, ""], rows)


def _print_json(
    points: Sequence[Point], chosen: Point, budget: float, hours: float, remarks: list[str]
) -> None:
    from streamemo.training.evaluation.call_scores import hours_to_show

    def fields(point: Point) -> dict[str, object]:
        return {
            "sensitivity": point.sensitivity,
            **as_fields("caught", point.caught),
            **as_fields("false_alerts_per_hour", point.false_alerts_per_hour),
            **as_fields("right_alerts_kept", point.kept),
        }

    result = fields(chosen) | {
        "budget": budget,
        "is_within_budget": chosen.false_alerts_per_hour.high <= budget,
        "calm_hours": hours,
        "calm_hours_needed": hours_to_show(budget),
        "curve": list(map(fields, points)),
    }
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    for remark in remarks:
        print_message(remark)
