"""The `tune` command."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from streamemo.cli import call_options, training_options
from streamemo.cli.call_options import MOST_LISTED, as_fields, with_interval
from streamemo.cli.options import EncoderFolder, ModelName, print_message
from streamemo.errors import StreamemoError
from streamemo.files import check_writable, write_whole
from streamemo.monitor.alert_rule import NamedRule
from streamemo.text import printable

if TYPE_CHECKING:
    from streamemo.model.model import Model
    from streamemo.rules.rule_book import RuleBook
    from streamemo.training.calls.analysis import OpenFile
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
    name_pattern: call_options.NamePatternText = None,
    encoder_dir: EncoderFolder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    workers: training_options.Workers = None,
) -> None:
    """Find the sensitivity that catches the most within a budget of false alerts.

    Example: streamemo tune --angry angry --calm calm --budget 0.1 -o rules.toml
    """
    from streamemo.model.loading import load_model
    from streamemo.rules.editing import with_sensitivity
    from streamemo.rules.rule_book import RuleBook
    from streamemo.rules.rules_file import read_rules
    from streamemo.training.evaluation.tuning import choose

    if not (bool(angry and calm) != bool(store) and bool(angry) == bool(calm)):
        raise StreamemoError("tune on both --angry and --calm, or else on --store")
    if not 0 < budget < 1e6:
        raise StreamemoError("--budget takes a number above 0, as in 0.1 for one in ten hours")
    check_writable(output)
    loaded = load_model(model)

    def read() -> tuple[RuleBook, str]:
        has_rules = output.exists() and output.stat().st_size > 0
        return read_rules(output, loaded.emotions) if has_rules else (RuleBook(), "")

    book, text = read()
    tuned = _rule_to_tune(book, rule)
    name, present = str(tuned.name), tuned.sensitivity
    with_sensitivity(text, name, present, loaded.emotions)  # if that fails, it should do so now
    if store:
        points, hours, logged = _on_verdicts(store, tuned, is_general=not rule)
        present, alerted = present if book.find(name) else logged, list["Recording"]()
        if not (points := [point for point in points if point.sensitivity <= present]):
            raise StreamemoError(f"{name} is already stricter than those verdicts can speak for")
    else:
        recordings = call_options.labelled_recordings(context, angry, calm, None, None)
        call_options.warn_if_trained_on(loaded, model, recordings)
        open_file = call_options.file_opener(roles, name_pattern)
        points, hours, alerted = _on_calls(recordings, loaded, tuned, open_file, workers)
    chosen = choose(points, budget, present)
    text = with_sensitivity(read()[1], name, chosen.sensitivity, loaded.emotions)  # as it is by now
    write_whole(output, text.encode(), as_it_was=True)
    remarks = _remarks(points, chosen, budget, hours, present) + [NO_MISSES] * bool(store)
    if chosen.false_alerts_per_hour.value > budget or chosen.sensitivity < present:
        remarks += [f"Check that this call is calm: {each}" for each in alerted[:MOST_LISTED]]
    if as_json:
        _print_json(points, chosen, budget, hours, remarks)
    else:
        _print_curve(points, chosen, hours)
        print("", *map(printable, remarks), sep="\n")
    print_message(f"wrote the rule {name} to {output}; use it with listen --rules")


def _rule_to_tune(book: RuleBook, name: str | None) -> NamedRule:
    names = [str(rule.alert.name) for rule in book.rules]
    if name:
        if not (rule := book.find(name)):
            raise StreamemoError(
                f"there is no rule {name}: the file has {', '.join(names) or 'none'}"
            )
        return rule.alert
    if (general := book.choose({})).name:
        return general
    if "default" in names:
        raise StreamemoError(f"say which rule to tune with --rule: {', '.join(names)}")
    return NamedRule("default")


def _on_calls(
    recordings: Sequence[Recording],
    model: Model,
    rule: NamedRule,
    open_file: OpenFile,
    workers: int | None,
) -> tuple[list[Point], float, list[Recording]]:
    """Also the calm hours, and the calm calls that alert as the rule stands."""
    from streamemo.training.evaluation import tuning

    sensitivities = sorted({*tuning.SENSITIVITIES, rule.sensitivity})
    sweep = partial(tuning.alerts_by_sensitivity, model, rule.seconds, sensitivities)
    calls = call_options.analyse_calls(recordings, model, sweep, open_file, workers)
    calm = [call for call in calls if not call.recording.is_angry]
    place = sensitivities.index(rule.sensitivity)
    hours = sum(call.duration_s for call in calm) / 3600
    alerted = [call.recording for call in calm if any(stream[place] for stream in call.streams)]
    return tuning.curve_of_calls(calls, sensitivities, hours), hours, alerted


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
    points: Sequence[Point], chosen: Point, budget: float, hours: float, present: float
) -> list[str]:
    from streamemo.training.evaluation.call_scores import hours_to_show

    rate, change = chosen.false_alerts_per_hour, f"goes from {present:g} to"
    change = "stays at" if chosen.sensitivity == present else change
    remarks = [
        f"For a budget of {budget:g} an hour, the sensitivity {change} {chosen.sensitivity:g}."
    ]
    before = [point for point in points if point.sensitivity <= present][-1].gain
    if before and chosen.gain and chosen.gain.value < before.value:
        remarks.append(
            f"That loses {1 - chosen.gain.value / before.value:.0%} of the right alerts."
        )
    if rate.value > budget:
        remarks.append(
            "The budget is not met, because a stricter alert would catch nothing, or is not to be "
            "had. Adapt the model to these calls with `streamemo train --from`."
        )
    elif hours < (needed := hours_to_show(budget)):
        remarks.append(
            f"{hours:.2f} hours of calm calls are too few to support that budget, or a lower "
            f"threshold. It needs {needed:.1f} hours at least."
        )
    elif rate.high > budget:
        remarks.append(
            f"The true rate may be as high as {rate.high:.2f}. More calm calls would tell."
        )
    return remarks


def _print_curve(points: Sequence[Point], chosen: Point, hours: float) -> None:
    is_known = chosen.caught is not None
    rows = []
    for point in points:
        share = point.gain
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
