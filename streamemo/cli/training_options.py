"""What `train` and `evaluate` share: their options, and how they report them."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from streamemo.cli.options import option, print_message, split_commas
from streamemo.errors import StreamemoError
from streamemo.files import check_writable

if TYPE_CHECKING:
    from streamemo.training.corpus.clips import Clip
    from streamemo.training.settings import Settings

DATA, TREE, WORK = "Clips and features", "The tree", "Work"

Corpora = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="CORPUS",
        help="A CSV manifest, a folder of emotion-named folders, or EMO-DB, CREMA-D or RAVDESS.",
    ),
]
Emotions = Annotated[
    list[str] | None,
    option(DATA, "--emotions", metavar="EMOTIONS", help="Use only these, as in anger,neutral."),
]
Features = Annotated[
    str | None,
    option(
        DATA, "--features", metavar="SET", help="encoder, is09 or mfcc14.", show_default="encoder"
    ),
]
Rate = Annotated[
    int | None, option(DATA, "--rate", metavar="HZ", help="8000 or 16000.", show_default="8000")
]
Telephone = Annotated[
    bool | None,
    option(
        DATA,
        "--telephone/--no-telephone",
        help="Pass clips down a simulated phone line.",
        show_default="at 8000 Hz",
    ),
]
Augment = Annotated[
    int | None,
    option(
        DATA,
        "--augment",
        metavar="N",
        help="Extra copies of each clip, in other voices and on other lines.",
        show_default="2",
    ),
]
Network = Annotated[
    bool | None,
    option(
        TREE,
        "--network/--no-network",
        help="Give the tree what five small networks learn, not the features themselves.",
        show_default="with encoder features, 400 clips and 8 speakers",
    ),
]
Confusion = Annotated[
    str | None,
    option(
        TREE,
        "--confusion",
        metavar="NAME",
        help="Whose confusions Ward clusters: worst, best, tree, 1nn, 3nn, 5nn, 7nn, mlp or svm.",
        show_default="worst",
    ),
]
Ga = Annotated[
    list[str] | None,
    option(
        TREE,
        "--ga",
        metavar="NAME=VALUE",
        help="population, generations, patience, crossover, mutation, n_folds or most_rows.",
    ),
]
Svm = Annotated[
    list[str] | None,
    option(
        TREE,
        "--svm",
        metavar="NAME=VALUE",
        help="kernel (rbf or linear), c, gamma, n_support or n_folds.",
    ),
]
Seed = Annotated[
    int | None,
    option(
        TREE, "--seed", metavar="N", help="The same seed gives the same tree.", show_default="0"
    ),
]
Workers = Annotated[
    int | None,
    option(
        WORK,
        "--workers",
        metavar="N",
        min=1,
        help="Processes to use.",
        show_default="one for each core",
    ),
]
Cluster = Annotated[
    str | None,
    option(WORK, "--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
]


def make_settings(
    clips: Sequence[Clip],
    method: str,
    features: str | None,
    rate: int | None,
    ga: list[str] | None,
    svm: list[str] | None,
    **rest: Any,
) -> Settings:
    """Options that are None keep their defaults. The result is printed as it suits the clips."""
    from streamemo.training import FeatureSet, GaSettings, Settings, SvmSettings

    feature_set = FeatureSet((features or FeatureSet.name).lower(), rate or FeatureSet.sample_rate)
    given: dict[str, Any] = {"telephone": feature_set.sample_rate == 8000}
    given |= {name: value for name, value in rest.items() if value is not None}
    settings = Settings(
        method.lower(),
        feature_set,
        ga=assign(GaSettings, "--ga", ga),
        svm=assign(SvmSettings, "--svm", svm),
        **given,
    )
    described = settings.suited_to(clips).describe()
    print_message("settings: " + " ".join(f"{name}={value}" for name, value in described.items()))
    for flag, value in {"ga": ga, "svm": svm, "confusion": rest.get("confusion")}.items():
        if value and not any(name.partition(".")[0] == flag for name in described):
            print_message(f"warning: --{flag} has no effect with --method {settings.method}")
    return settings


def refuse_any(options: Mapping[str, object], reason: str) -> None:
    """An option that would have no effect is a mistake."""
    for name, value in options.items():
        if value is not None:
            raise StreamemoError(f"--{name} {reason}")


def check_outputs(
    outputs: list[Path | None],
    corpora: list[Path],
    clips: Sequence[Clip],
    model: str | None = None,
) -> None:
    """Before the slow work: each output can be written, and is none of the inputs."""
    manifests = [
        path
        for corpus in corpora
        if corpus.is_dir()
        for path in corpus.glob("*.[cC][sS][vV]")
        if path.stem.lower() == "manifest"
    ]
    inputs = [*corpora, *manifests, *(clip.path for clip in clips), Path(model or ".")]
    for path in filter(None, outputs):
        check_writable(path, not_over=inputs)


def list_skipped(clips: Sequence[Clip], skipped: Mapping[int, str]) -> None:
    for index, reason in sorted(skipped.items()):
        print_message(f"skipped {clips[index]}: {reason}")


def assign(kind: Any, flag: str, assignments: list[str] | None) -> Any:
    types: dict[str, Any] = {field.name: field.type for field in fields(kind)}
    values = {}
    for assignment in split_commas(assignments):
        name, _, text = (part.strip().lower() for part in assignment.partition("="))
        if name not in types:
            raise StreamemoError(f"{flag} has no {name!r}: it takes {', '.join(types)}")
        try:
            values[name] = (get_args(types[name]) or [types[name]])[0](text)  # X, of X | None
        except ValueError:
            raise StreamemoError(f"{flag} {name} cannot be {text!r}") from None
    return kind(**values)
