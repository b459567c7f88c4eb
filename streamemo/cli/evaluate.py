"""The `evaluate` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from streamemo.cli import call_options, training_options
from streamemo.cli.options import EncoderFolder, option, print_message, split_commas
from streamemo.errors import StreamemoError, import_extra
from streamemo.files import write_whole
from streamemo.text import printable

if TYPE_CHECKING:
    from streamemo.training.evaluation.evaluate import Evaluation

OUTPUT = "Output"


def evaluate(
    context: typer.Context,
    corpora: training_options.Corpora = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model", metavar="NAME_OR_FILE", help="Score this model. On calls, name several."
        ),
    ] = None,
    angry: call_options.Angry = None,
    calm: call_options.Calm = None,
    store: call_options.Verdicts = None,
    clip_places: call_options.ClipPlaces = None,
    roles: call_options.Roles = "",
    name_pattern: call_options.NamePatternText = None,
    rules: Annotated[
        Path | None, option(call_options.CALLS, metavar="FILE", help="Alert by this rules file.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        option(
            call_options.CALLS, metavar="KEY=VALUE", help="The calls' tags, to choose the rule."
        ),
    ] = None,
    method: Annotated[
        str | None, typer.Option(metavar="ga|ward|flat", help="Or cross-validate this method.")
    ] = None,
    folds: Annotated[
        str | None,
        typer.Option(
            metavar="N|loso", help="Folds of speakers.", show_default="a fold column, or 5"
        ),
    ] = None,
    encoder_dir: EncoderFolder = None,
    as_json: Annotated[bool, option(OUTPUT, "--json", help="Print one JSON object.")] = False,
    report: Annotated[
        Path | None, option(OUTPUT, metavar="FILE", help="Write an HTML page with plots.")
    ] = None,
    predictions: Annotated[
        Path | None, option(OUTPUT, metavar="FILE", help="Write a CSV row for each clip.")
    ] = None,
    emotions: training_options.Emotions = None,
    features: training_options.Features = None,
    rate: training_options.Rate = None,
    telephone: training_options.Telephone = None,
    augment: training_options.Augment = None,
    network: training_options.Network = None,
    confusion: training_options.Confusion = None,
    ga: training_options.Ga = None,
    svm: training_options.Svm = None,
    seed: training_options.Seed = None,
    workers: training_options.Workers = None,
    cluster: training_options.Cluster = None,
) -> None:
    """Score models' alerts on whole calls, or a model or a method on labelled clips.

    Example: streamemo evaluate --angry angry --calm calm --model default --model site.joblib

    Example: streamemo evaluate clips --method ward --folds loso --report scores.html
    """
    plain = {"augment": augment, "network": network, "confusion": confusion, "seed": seed}
    for_method = {"folds": folds, "features": features, "rate": rate, "ga": ga, "svm": svm} | plain
    if angry or calm or store:
        from streamemo.cli.evaluate_calls import evaluate_calls

        for_clips = for_method | {"method": method, "report": report, "predictions": predictions}
        for_clips |= {"emotions": emotions, "telephone": telephone, "cluster": cluster}
        training_options.refuse_any(for_clips, "is for labelled clips, and not for whole calls")
        if corpora or (store and (angry or calm)):
            raise StreamemoError("score one of these: a CORPUS, --angry and --calm, or --store")
        return evaluate_calls(
            call_options.labelled_recordings(context, angry, calm, store, clip_places),
            models or ["default"],
            open_file=call_options.file_opener(roles, name_pattern),
            rules=rules,
            tags=tag or (),
            are_clips=bool(store),
            as_json=as_json,
            workers=workers,
        )
    for_calls = {"rules": rules, "tag": tag, "roles": roles or None, "clips": clip_places}
    training_options.refuse_any(
        {**for_calls, "name-pattern": name_pattern}, "needs --angry, --calm or --store"
    )
    if not corpora or len(models or ()) > 1:
        raise StreamemoError("name a CORPUS and one --model, or calls with --angry and --calm")
    model = models[0] if models else None

    from streamemo.cli.progress_bars import progress_bars
    from streamemo.model.loading import load_model
    from streamemo.training import evaluate_method, evaluate_model, load_corpus
    from streamemo.training.dask_cluster import on_cluster
    from streamemo.training.evaluation.report import to_html

    if (model is None) == (method is None):
        raise StreamemoError("give either --model to score, or --method to cross-validate")
    if model:
        training_options.refuse_any(
            for_method, "goes with --method; a saved model has its own settings"
        )
    if report:
        import_extra("matplotlib", "plots", "--report")
    clips = load_corpus(*corpora, emotions=split_commas(emotions))
    training_options.check_outputs([report, predictions], corpora, clips, model)
    n_jobs = workers or -1
    with on_cluster(cluster), progress_bars() as progress:
        if method:
            given = plain | {"telephone": telephone}
            settings = training_options.make_settings(
                clips, method, features, rate, ga, svm, **given
            )
            result = evaluate_method(settings, clips, folds, n_jobs=n_jobs, progress=progress)
        else:
            loaded = load_model(str(model))
            result = evaluate_model(
                loaded, clips, telephone=telephone, n_jobs=n_jobs, progress=progress
            )
    training_options.list_skipped(result.predictions.clips, result.skipped)
    for warning in result.warnings:
        print_message(f"warning: {warning}")
    if predictions:
        write_whole(predictions, result.to_csv())
    if report:
        write_whole(report, to_html(result))
    if as_json:
        extras = {"warnings": result.warnings, "n_skipped": len(result.skipped)}
        sys.stdout.buffer.write(
            msgspec.json.encode(msgspec.to_builtins(result.scores) | extras) + b"\n"
        )
    else:
        _print(result)


def _print(result: Evaluation) -> None:
    from rich.console import Console
    from rich.table import Table

    from streamemo.training.evaluation.report import headline, tables

    console = Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160
    )
    console.print(f"Scores of {result.subject}\n", style="bold")
    for name, value in headline(result.scores):
        console.print(f"{value:>8}  {name}")
    for title, headings, rows in tables(result.scores):
        table = Table(*map(printable, headings), box=None, padding=(0, 1, 0, 0))
        for row in rows:
            table.add_row(*map(printable, row))
        console.print(f"\n{title}", style="bold")
        console.print(table)
