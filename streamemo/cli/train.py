from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli import learning
from streamemo.cli.learning import TREE
from streamemo.cli.options import EncoderFolder, option, say, split_commas
from streamemo.errors import StreamemoError


def train(
    corpora: learning.Corpora,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")
    ],
    method: Annotated[str, typer.Option(metavar="ga|ward", help="How the tree is found.")] = "ward",
    encoder_dir: EncoderFolder = None,
    emotions: learning.Emotions = None,
    features: learning.Features = None,
    rate: learning.Rate = None,
    telephone: learning.Telephone = None,
    augment: learning.Augment = None,
    network: learning.Network = None,
    confusion: learning.Confusion = None,
    ga: learning.Ga = None,
    svm: learning.Svm = None,
    neutral_prior: Annotated[
        float | None,
        option(
            TREE,
            metavar="SHARE",
            help="How much of the speech to expect to be neutral.",
            show_default="0.55",
        ),
    ] = None,
    seed: learning.Seed = None,
    workers: learning.Workers = None,
    cluster: learning.Cluster = None,
) -> None:
    """Train a tree on labelled clips.

    Example: streamemo train clips --method ga -o tree.joblib
    """
    from streamemo.cli.bars import progress_bars
    from streamemo.cli.inspect import print_tree
    from streamemo.training.cluster import on_cluster
    from streamemo.training.corpus import load_corpus
    from streamemo.training.trainer import extract_for_training, fit_model, voices_warning

    if method.lower() not in ("ga", "ward"):
        raise StreamemoError(f"--method takes ga or ward, not {method!r}")
    clips = load_corpus(*corpora, emotions=split_commas(emotions))
    learning.check_outputs([output], corpora, clips)
    settings = learning.make_settings(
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
        learning.list_skipped(clips, examples.skipped)
        model = fit_model(examples, settings, workers or -1, progress)
    model.save(output)
    print_tree(model)
    if warning := voices_warning(examples.used_clips()):
        say(f"warning: {warning}")
    say(f"wrote {output}; `streamemo evaluate` with --method scores it on voices it has not heard")
