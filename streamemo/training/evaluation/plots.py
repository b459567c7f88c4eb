"""The evaluation's figures, as SVG. Labels are drawn as outlines, never parsed as markup."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.cluster import hierarchy

from streamemo.errors import import_extra
from streamemo.model.model import Model
from streamemo.model.provenance import Clustering, Search
from streamemo.model.tree import Tree
from streamemo.text import printable
from streamemo.training.evaluation.scores import Scores

BLUE = "#3572c6"


def new_axes(width: float = 5.6, height: float = 4.2) -> Any:
    figure = import_extra("matplotlib.figure", "plots", "--report").Figure
    axes = figure((width, height), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def to_svg(axes: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about glyphs and room for long labels
        axes.figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def plot_tree(tree: Tree) -> bytes:
    axes = new_axes(9, 0.7 * len(tree.classes) + 0.5)
    nodes = {frozenset(node.left + node.right): node for node in tree.nodes}
    leaves: list[int] = []

    def place(classes: tuple[int, ...], depth: int) -> tuple[float, float]:
        node = nodes.get(frozenset(classes))
        if node is None:
            leaves.extend(classes)
            x, text, colour = float(len(leaves)), _plain(tree.classes[classes[0]]), "#fff1c9"
        else:
            ends = [place(side, depth + 1) for side in (node.left, node.right)]
            x, colour = (ends[0][0] + ends[1][0]) / 2, "#e3edfa"
            text = f"{node.recalls[0]:.0%} | {node.recalls[1]:.0%}\n{node.mask.sum()} inputs"
            for end in ends:
                axes.plot([x, end[0]], [-depth, end[1]], color="#8a939d")
        box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "#8a939d"}
        axes.text(x, -depth, text, ha="center", va="center", bbox=box)
        return x, -depth

    place(tuple(range(len(tree.classes))), 0)
    axes.margins(0.1, 0.12)
    axes.set_axis_off()
    return to_svg(axes)


def plot_dendrogram(model: Model, clustering: Clustering) -> bytes:
    axes = new_axes()
    labels = [_plain(emotion) for emotion in model.emotions]
    with warnings.catch_warnings(action="ignore"):  # about the empty axis of a zero distance
        hierarchy.dendrogram(np.array(clustering.linkage), labels=labels, ax=axes, leaf_font_size=9)
    axes.set(ylabel="Ward distance", title=f"Dendrogram of the {clustering.chosen} confusions")
    return to_svg(axes)


def plot_convergence(searches: Sequence[Search]) -> bytes:
    axes = new_axes()
    for number, search in enumerate(searches, 1):
        generations = np.arange(1, len(search.best_fitness) + 1)
        axes.plot(generations, search.best_fitness, marker=".", label=f"node {number}")
    axes.set(xlabel="generation", ylabel="best fitness", title="The GA's convergence")
    axes.legend()
    return to_svg(axes)


def plot_confusion(scores: Scores) -> bytes:
    axes = new_axes()
    counts = np.array([list(row.values()) for row in scores.confusion.values()])
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.55 else "black"
        axes.text(
            column + 0.5, row + 0.5, counts[row, column], ha="center", va="center", color=colour
        )
    columns = [_plain(name) for name in next(iter(scores.confusion.values()))]
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=35, ha="right")
    axes.set_yticks(np.arange(len(counts)) + 0.5, [_plain(name) for name in scores.confusion])
    axes.set(xlabel="predicted", ylabel="true", title="Confusion matrix")
    axes.invert_yaxis()
    return to_svg(axes)


def plot_reliability(scores: Scores) -> bytes:
    axes = new_axes()
    confidence, accuracy, share = np.array(
        [(b.confidence, b.accuracy, b.share) for b in scores.reliability]
    ).T
    axes.bar(confidence, share, 0.04, color="#d8dce1", label="share of clips")
    axes.plot([0, 1], [0, 1], ":", color="#5c6670", label="perfect")
    axes.plot(confidence, accuracy, "o-", color=BLUE, label="measured")
    axes.set(xlabel="confidence", ylabel="accuracy", title="Reliability")
    axes.legend()
    return to_svg(axes)


def _plain(label: str) -> str:
    text = printable(label if len(label) <= 20 else label[:19] + "…")
    return text.replace("$", r"\$")  # between dollars, matplotlib would read TeX
