"""The `train` command."""

from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli import call_options, training_options
from streamemo.cli.options import EncoderFolder, option, print_message, split_commas
from streamemo.cli.training_options import TREE
from streamemo.errors import StreamemoError


def train(
    context: typer.Context,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")
    ],
    corpora: training_options.Corpora = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="NAME_OR_FILE", help="Adapt this model, and keep what it knows."
        ),
    ] = None,
    angry: call_options.Angry = None,
    calm: call_options.Calm = None,
    store: call_options.Verdicts = None,
    clip_places: call_options.ClipPlaces = None,
    roles: call_options.Roles = "",
    name_pattern: call_options.NamePatternText = None,
    method: Annotated[str, typer.Option(metavar="ga|ward", help="How the tree is found.")] = "ward",
    encoder_dir: EncoderFolder = None,
    emotions: training_options.Emotions = None,
    features: training_options.Features = None,
    rate: training_options.Rate = None,
    telephone: training_options.Telephone = None,
    augment: training_options.Augment = None,
    network: training_options.Network = None,
    confusion: training_options.Confusion = None,
    ga: training_options.Ga = None,
    svm: training_options.Svm = None,
    neutral_prior: Annotated[
        float | None,
        option(
            TREE,
            metavar="SHARE",
            help="How much of the speech to expect to be neutral.",
            show_default="0.55",
        ),
    ] = None,
    seed: training_options.Seed = None,
    workers: training_options.Workers = None,
    cluster: training_options.Cluster = None,
) -> None:
    """Adapt a model to your own calls, or train a tree from nothing on labelled clips.

    Example: streamemo train --from default --angry angry --calm calm -o site.joblib

    Example: streamemo train clips --method ga -o tree.joblib
    """
    from streamemo.cli.inspect import print_tree
    from streamemo.cli.progress_bars import progress_bars
    from streamemo.training.corpus.checks import speakers_warning
    from streamemo.training.corpus.loading import load_corpus
    from streamemo.training.dask_cluster import on_cluster
    from streamemo.training.pipeline import extract_for_training, fit_model

    if method.lower() not in ("ga", "ward"):
        raise StreamemoError(f"--method takes ga or ward, not {method!r}")
    corpora = corpora or []
    clips = load_corpus(*corpora, emotions=split_commas(emotions)) if corpora else []
    if start:
        from streamemo.cli.adapt import adapt_model
        from streamemo.training import GaSettings, Settings

        fixed = {"features": features, "rate": rate, "augment": augment, "network": network}
        fixed_too = {"svm": svm, "neutral-prior": neutral_prior, "cluster": cluster}
        training_options.refuse_any({**fixed, **fixed_too}, "does not go with --from")
        recordings = call_options.labelled_recordings(context, angry, calm, store, clip_places)
        inputs = [*corpora, *(each.path for each in recordings), *filter(None, [store])]
        training_options.check_outputs([output], inputs, clips, start)
        settings = Settings(
            method.lower(),
            telephone=telephone is not False,
            confusion=confusion or "svm",
            ga=training_options.assign(GaSettings, "--ga", ga),
            seed=seed or 0,
        )
        open_file = call_options.file_opener(roles, name_pattern)
        return adapt_model(start, clips, recordings, settings, open_file, workers, output)
    for_calls = {"angry": angry, "calm": calm, "store": store, "clips": clip_places}
    training_options.refuse_any(
        {**for_calls, "roles": roles or None, "name-pattern": name_pattern}, "needs --from default"
    )
    if not corpora:
        raise StreamemoError("name a CORPUS of labelled clips, or a model to adapt with --from")
    training_options.check_outputs([output], corpora, clips)
    settings = training_options.make_settings(
        clips,
        method,
        features,
        rate,
        ga,
        svm,
        telephone=telephone,
        augment=augment,
        network=network,
        confusion=confusion,
        neutral_prior=neutral_prior,
        seed=seed,
    )
    with on_cluster(cluster), progress_bars() as progress:
        examples = extract_for_training(clips, settings, workers or -1, progress)
        training_options.list_skipped(clips, examples.skipped)
        model = fit_model(examples, settings, workers or -1, progress)
    model.save(output)
    print_tree(model)
    if warning := speakers_warning(examples.used_clips()):
        print_message(f"warning: {warning}")
    print_message(
        f"wrote {output}; `streamemo evaluate` with --method scores it on voices it has not heard"
    )
