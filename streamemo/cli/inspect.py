"""The `inspect` command."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from streamemo.text import count, printable

if TYPE_CHECKING:
    from streamemo.model.model import Model
    from streamemo.model.tree import Node


def inspect(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="default, classic, or a model file.")
    ],
) -> None:
    """Draw a model's tree, and tell how it was trained.

    Example: streamemo inspect default
    """
    from streamemo.model.loading import load_model

    loaded = load_model(model)
    print_tree(loaded)
    print()
    for name, text in _facts(loaded):
        print(printable(f"{name:<13} {text}"))


def print_tree(model: Model) -> None:
    """Each node with its branches' recalls, cross-validated in training, and its features."""
    nodes = {frozenset(node.left + node.right): node for node in model.tree.nodes}

    def draw(classes: tuple[int, ...], lead: str, indent: str) -> None:
        node = nodes.get(frozenset(classes))
        if node is None:
            print(printable(lead + model.emotions[classes[0]]))
            return
        kernel = "RBF" if node.gamma else "linear"
        print(f"{lead}{kernel} SVM, mean recall {sum(node.recalls) / 2:.1%}")
        for line in textwrap.wrap(_families(model, node), max(78 - len(indent), 30)):
            print(f"{indent}│  {line}")
        draw(node.left, f"{indent}├─ {node.recalls[0]:.0%} ", indent + "│  ")
        draw(node.right, f"{indent}└─ {node.recalls[1]:.0%} ", indent + "   ")

    draw(tuple(range(len(model.emotions))), "", "")


def _families(model: Model, node: Node) -> str:
    """How many features of each family the node uses or, after a projection, their share of it."""
    if (network := model.classifier.network) or model.adaptations:
        if network and not (network.gives_scores or model.adaptations):
            return f"{node.mask.sum()} of the network's {len(node.mask)} learnt features"
        scored = [emotion for emotion, kept in zip(model.emotions, node.mask, strict=True) if kept]
        return printable(f"{len(scored)} of {len(node.mask)} scores: {', '.join(scored)}")
    families = [
        re.sub(r"^mfcc\d+", "mfcc", name).partition(".")[0] for name in model.features.names
    ]
    basis, n_used, totals = model.projection.basis, int(node.mask.sum()), Counter(families)
    if basis is None:
        used = Counter(family for family, kept in zip(families, node.mask, strict=True) if kept)
        parts = [f"{family} {n}" for family, n in used.items()]
        return f"{n_used} of {len(families)} features: {', '.join(parts)}"
    energy = (basis[node.mask].astype(float) ** 2).sum(axis=0)
    parts = [
        f"{name} {energy[[f == name for f in families]].sum() / energy.sum():.0%}"
        for name in totals
    ]
    return f"{n_used} of {len(node.mask)} components: {', '.join(parts)}"


def _facts(model: Model) -> Iterator[tuple[str, str]]:
    provenance, features = model.provenance, model.features
    yield "method", provenance.method
    yield "features", f"{features.name} ({len(features.names):,}) at {features.sample_rate} Hz"
    if network := model.classifier.network:
        yield "network", f"{len(network.hidden)} components to {len(network.output)} gated units"
    yield (
        "priors",
        ", ".join(f"{e} {p:.0%}" for e, p in zip(model.emotions, model.priors, strict=True)),
    )
    yield "uncertain", f"below {model.uncertain_below:.0%}"
    yield "speech check", "yes" if model.speech_check else "no"
    yield (
        "baseline",
        "yes" if model.baseline else "no: it needs neutral clips of two speakers or more",
    )
    if model.alert_threshold is not None:
        yield "alert", f"at {model.alert_threshold:g} of evidence, which is a score of 1"
    if model.adaptations:
        yield (
            "adapted",
            f"{count(len(model.adaptations), 'time')}; the tree above is the latest site's",
        )
    yield "parameters", " ".join(f"{name}={x:g}" for name, x in asdict(model.parameters).items())
    if provenance.clips:
        clips = ", ".join(f"{emotion} {n:,}" for emotion, n in provenance.clips.items())
        yield "trained on", f"{count(provenance.n_speakers, 'named speaker')}; clips: {clips}"
        yield "settings", " ".join(f"{name}={value}" for name, value in provenance.settings.items())
    if clustering := provenance.clustering:
        yield (
            "flat errors",
            ", ".join(f"{name} {error:.1%}" for name, error in clustering.errors.items()),
        )
        yield "clustered", f"the confusions of {clustering.chosen}"
    for number, search in enumerate(provenance.searches, 1):
        generations = count(len(search.best_fitness), "generation")
        text = f"fitness {search.best_fitness[-1]:.3f} after {generations}"
        if search.unseen_masked is not None:
            text += f"; on unseen speakers {search.unseen_masked:.3f}"
            text += f", and {search.unseen_unmasked:.3f} with no mask"
        yield f"search {number}", text
