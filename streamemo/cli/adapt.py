"""The part of `train` that adapts a model."""

from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from streamemo.cli import call_options, training_options
from streamemo.cli.call_options import MOST_LISTED, with_interval
from streamemo.cli.options import print_message
from streamemo.cli.progress_bars import progress_bars
from streamemo.errors import StreamemoError
from streamemo.model.loading import load_model
from streamemo.model.model import Model
from streamemo.text import count, printable
from streamemo.training import Settings, extract_features
from streamemo.training.adaptation.adapt import Adapted, adapt, check_adaptable
from streamemo.training.adaptation.site import gather
from streamemo.training.calls.analysis import OpenFile
from streamemo.training.calls.recordings import Recording
from streamemo.training.calls.replay import Track
from streamemo.training.corpus.clips import Clip
from streamemo.training.evaluation.call_scores import share_of
from streamemo.training.extraction.clip_features import Examples


def adapt_model(
    start: str,
    clips: Sequence[Clip],
    recordings: Sequence[Recording],
    settings: Settings,
    open_file: OpenFile,
    workers: int | None,
    output: Path,
) -> None:
    if not (clips or recordings):
        raise StreamemoError("name what to learn from: a CORPUS, --angry and --calm, or --store")
    check_adaptable(model := load_model(start))
    call_options.warn_if_trained_on(model, start, recordings)
    calls = call_options.analyse_calls(recordings, model, Track.of, open_file, workers)
    if any(call.lacks_roles for call in calls):
        raise StreamemoError("it must not learn from an agent's voice: name the sides with --roles")
    examples = _examples(model, clips, settings, workers or -1)
    if not calls and (examples is None or not len(examples.features)):
        raise StreamemoError("none of the clips can be learnt from")
    site = gather(model, examples, calls, settings.seed)
    with progress_bars() as progress, threadpool_limits(1):  # its products are small
        adapted = adapt(model, site, settings, progress)
    adapted.model.save(output)
    _print_comparison(adapted, start, str(output))
    if not any(not recording.is_angry for recording in recordings):
        print_message("warning: it has heard none of your calm calls; add them with --calm")
    print_message(f"wrote {output}; `streamemo tune` can now fit its alert to a budget")


def _examples(
    model: Model, clips: Sequence[Clip], settings: Settings, n_jobs: int
) -> Examples | None:
    if unknown := sorted({clip.emotion for clip in clips} - {"", *model.emotions}):
        print_message(f"warning: the model has no {' or '.join(unknown)}, so those are left out")
    if not (clips := [clip for clip in clips if clip.emotion not in unknown]):
        return None
    telephone = settings.telephone and model.features.sample_rate == 8000
    with progress_bars() as progress:
        examples = extract_features(
            clips, model.features, telephone=telephone, n_jobs=n_jobs, progress=progress
        )
    training_options.list_skipped(clips, examples.skipped)
    return examples


def _print_comparison(adapted: Adapted, before: str, after: str) -> None:
    rows = []
    for is_spliced in (False, True):
        for is_angry, what in ((True, "Angry calls caught"), (False, "Calm calls alerted")):
            kind = is_angry, is_spliced
            trials = [t for t in adapted.trials if (t.call.is_angry, not t.call.recording) == kind]
            shares = [t.alerted_before for t in trials], [t.alerted_after for t in trials]
            # Spliced calls repeat their clips, so an interval would claim too much.
            cells = (with_interval(share_of(each), ".0%") for each in shares)
            cells = (cell.partition(" ")[0] if is_spliced else cell for cell in cells)
            rows += [
                [f"{what}, of {len(trials):,}{' spliced from clips' * is_spliced}", *cells]
            ] * bool(trials)
    if rows:
        print("Each caller was heard by a model that was adapted without them.\n")
        call_options.print_table(["", before, after], rows)
    if not any(trial.call.is_angry for trial in adapted.trials):
        print(
            "It is not known to be any better, because no angry call could be kept aside. That "
            "needs two callers or more, with angry calls or with both angry and neutral clips."
        )
        return
    verdict = "is better than" if adapted.is_better else "is no better than"
    advice = "" if adapted.is_better else f" Keep using {before}, or gather more calls."
    print()
    print(printable(f"{after} {verdict} {before} on these callers.{advice}"))
    if doubtful := adapted.doubtful:
        print(f"\n{count(len(doubtful), 'calm call')} sounded angry. Check the label of each:")
        for recording in doubtful[:MOST_LISTED]:
            print(f"  {printable(str(recording))}")
