"""An evaluation for people: the same tables on a terminal and on a self-contained page."""

import base64
from collections.abc import Iterator

from streamemo.training.evaluation import plots
from streamemo.training.evaluation.evaluate import Evaluation
from streamemo.training.evaluation.scores import Scores
from streamemo.views.html_page import page, safe, table, tiles

Table = tuple[str, list[str], list[list[str]]]  # a title, headings and rows


def headline(scores: Scores) -> list[tuple[str, str]]:
    low, high = scores.uar_interval
    figures = [
        (f"UAR (95% interval {low:.1%} to {high:.1%})", f"{scores.uar:.1%}"),
        ("accuracy", f"{scores.accuracy:.1%}"),
        ("calibration error", f"{scores.calibration_error:.3f}"),
        ("clips", f"{scores.n_clips:,}"),
    ]
    if scores.uar_with_baseline is not None:
        figures.append(
            ("UAR with a baseline of three neutral test clips", f"{scores.uar_with_baseline:.1%}")
        )
    return figures


def tables(scores: Scores) -> Iterator[Table]:
    columns = list(next(iter(scores.confusion.values())))
    rows = [
        [e, f"{scores.recall[e]:.1%}", *map(str, row.values())]
        for e, row in scores.confusion.items()
    ]
    yield "Recall and confusions (rows are the true emotions)", ["", "recall", *columns], rows
    if scores.nodes:
        rows = [
            [
                ", ".join(n.left),
                _percent(n.recalls[0]),
                ", ".join(n.right),
                _percent(n.recalls[1]),
                str(n.n_folds),
            ]
            for n in scores.nodes
        ]
        yield "Nodes", ["branch", "recall", "branch", "recall", "trees"], rows
    if scores.speaker_recall:
        ranked = sorted(scores.speaker_recall.items(), key=lambda item: item[1])
        width = min(len(ranked), 4)
        cells = [cell for name, uar in ranked for cell in (name, f"{uar:.0%}")]
        rows = [cells[at : at + 2 * width] for at in range(0, len(cells), 2 * width)]
        yield "Speakers, worst first", ["speaker", "UAR"] * width, rows


def to_html(evaluation: Evaluation) -> bytes:
    scores, models = evaluation.scores, evaluation.predictions.models
    parts = [
        f'<p class="note">Of {safe(evaluation.subject)}. Each clip is one forced choice, with the '
        "priors divided out. UAR is the mean of the emotions' recalls.</p>",
        *(f'<p class="warning">Warning: {safe(warning)}.</p>' for warning in evaluation.warnings),
        tiles(headline(scores)),
        _image(plots.plot_confusion(scores), "Confusion matrix"),
        _image(plots.plot_reliability(scores), "Reliability plot"),
    ]
    if models:
        model, provenance = models[0], models[0].provenance
        parts.append(f"<h2>The tree{' of the first fold' * (len(models) > 1)}</h2>")
        parts.append('<p class="note">Each node shows its branches\' recalls in training.</p>')
        parts.append(_image(plots.plot_tree(model.classifier.tree), "Tree"))
        if provenance.clustering:
            parts.append(_image(plots.plot_dendrogram(model, provenance.clustering), "Dendrogram"))
        if provenance.searches:
            parts.append(_image(plots.plot_convergence(provenance.searches), "GA convergence"))
    skipped = [[str(evaluation.predictions.clips[n]), why] for n, why in evaluation.skipped.items()]
    for title, headings, rows in [*tables(scores), ("Skipped or silent", ["clip", "why"], skipped)]:
        if rows:
            parts.append(
                f"<h2>{safe(title)}</h2>{table(headings, ([*map(safe, row)] for row in rows))}"
            )
    return page("Evaluation", parts)


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _image(svg: bytes, name: str) -> str:
    return f'<img alt="{name}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
