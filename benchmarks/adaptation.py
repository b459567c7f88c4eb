"""Treat a corpus as a site: adapt the default model on half of its speakers, and score the others.

Every model is made by the `train` command. They are for this benchmark only, since these corpora
may not be trained on for any other purpose. All the calls are spliced, except the conversation.
"""

import csv
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from joblib import Parallel, delayed

from benchmarks.calls import N_CALM_OPENING, PHONE_RATE, Played, ScriptWriter, play, splice
from benchmarks.common import STREAMEMO, call_files, print_table, run_parts
from benchmarks.recordings import measured
from benchmarks.unseen import NEVER_TRAINED_ON, TRAINED_ON, conversations
from streamemo import load_model
from streamemo.cli.call_options import file_opener
from streamemo.training import load_corpus
from streamemo.training.calls.analysis import analyse
from streamemo.training.calls.recordings import Recording
from streamemo.training.evaluation import tuning
from tests.helpers import analyse as analyse_file

N_CLIPS, N_ANGRY, N_CALM, WRONG_SHARE = 150, 20, 40, 0.1
N_TEST_CALLS, N_OTHER_CALLS = 80, 30
CURVE = (20, 50, 150, 400, 1000)
# What each site gives: labelled clips, whole angry calls, and the share of labels that are wrong.
RECIPES = {
    "`default`": None,
    "150 clips and 40 calm calls": (N_CLIPS, 0, 0),
    "The same, with a tenth of the labels wrong": (N_CLIPS, 0, WRONG_SHARE),
    "20 angry and 40 calm whole calls": (0, N_ANGRY, 0),
    "The same again, with a tenth wrong": (0, N_ANGRY, WRONG_SHARE),
}


def halves(data, corpus, turn):
    """The clips of the speakers to adapt on, and of the others. Odd turns swap the halves."""
    clips = load_corpus(data / corpus)
    speakers = np.random.default_rng(turn // 2).permutation(sorted({c.speaker for c in clips}))
    first = [[c for c in clips if (c.speaker in speakers[::2]) == side] for side in (True, False)]
    return first[turn % 2], first[1 - turn % 2]


def write_site(folder, clips, n_clips, n_angry, wrong_share):
    """Returns `train`'s arguments. An angry call has twelve calm clips, and four angry ones."""
    rng, writer, arguments = np.random.default_rng(0), ScriptWriter(clips), []
    if n_clips:
        chosen, emotions = rng.permutation(clips)[:n_clips], {clip.emotion for clip in clips}
        with (folder / "clips.csv").open("w", newline="") as file:
            csv.writer(file).writerow(["path", "emotion", "speaker"])
            for number, clip in enumerate(chosen):
                is_wrong = number < wrong_share * len(chosen)
                label = rng.choice(sorted(emotions - {clip.emotion})) if is_wrong else clip.emotion
                csv.writer(file).writerow([clip.path, label, f"{clip.corpus} {clip.speaker}"])
        arguments.append(folder / "clips.csv")
    for label, n_calls in (("angry", n_angry), ("calm", N_CALM)):
        for number, speaker in enumerate(writer.cast(n_calls, "neutral", "anger")):
            script = writer.pick(speaker, "neutral", 12)
            if (label == "angry") != (n_angry and number < wrong_share * n_calls):
                script[8:8] = writer.pick(speaker, "anger", 4)
            (folder / label).mkdir(exist_ok=True)
            samples = splice(script, rng)[0].clip(-1, 1)
            soundfile.write(folder / label / f"{number}.wav", samples, PHONE_RATE)
        arguments += [f"--{label}", folder / label] * bool(n_calls)
    return ["train", *arguments, "--from", "default", "-o", folder / "site.joblib"]


def adapted(clips, recipe, *more):
    """The model, and whether the command said that it was better."""
    if recipe is None:
        return load_model("default"), False
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            *STREAMEMO,
            *map(str, write_site(Path(scratch), clips, *recipe)),
            *more,
            "--workers",
            "1",
        ]
        said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return load_model(Path(scratch, "site.joblib")), "is better than" in said


def alerted(model, clips, emotion, n_calls):
    writer = ScriptWriter(clips)
    scripts = [writer.turning(name, emotion) for name in writer.cast(n_calls, "neutral", emotion)]
    first = N_CALM_OPENING if emotion == "anger" else 0
    return 100 * np.mean([call.alerted_after(first) for call in play(scripts, model)])


def elsewhere(data, model):
    """Escalations caught in each corpus, and the alerts and the peak on conversation."""
    corpora = (*NEVER_TRAINED_ON, *TRAINED_ON)
    caught = {c: alerted(model, load_corpus(data / c), "anger", N_OTHER_CALLS) for c in corpora}
    talk = [call for calls in conversations(data, model).values() for call in calls]
    return caught, sum(call.n_alerts for call in talk), max(call.peak for call in talk)


def score(data, corpus, turn, recipe, before):
    own, unseen = halves(data, corpus, turn)
    model, said_better = adapted(own, recipe)
    caught, n_alerts, peak = elsewhere(data, model) if recipe else before
    change = min(caught[c] - before[0][c] for c in caught if c != corpus)
    shares = [alerted(model, unseen, e, N_TEST_CALLS) for e in ("anger", "happiness", "neutral")]
    return *shares, change, n_alerts, peak, said_better


def sites(data):
    before = elsewhere(data, load_model("default"))
    jobs = [(name, c, turn) for name in RECIPES for c in NEVER_TRAINED_ON for turn in (0, 1)]
    results = Parallel(-1)(
        delayed(score)(data, c, turn, RECIPES[name], before) for name, c, turn in jobs
    )
    by_row = defaultdict(list)
    for (name, corpus, _), figures in zip(jobs, results, strict=True):
        by_row[name, corpus].append(figures)
    rows = []
    for key, runs in by_row.items():
        caught, cheerful, calm, change, n_alerts, peak, said_better = np.transpose(runs)
        rows.append(
            [
                *key,
                f"{caught.mean():.0f} ({caught.min():.0f}, {caught.max():.0f})",
                *(f"{cheerful.mean():.0f}", f"{calm.mean():.0f}", f"{change.min():.0f}"),
                *(f"{n_alerts.sum():.0f}", f"{peak.max():.2f}", f"{said_better.sum():.0f} of 2"),
            ]
        )
    headings = ["", "Site", "Caught", "Cheerful", "Calm", "Worst change elsewhere"]
    print_table([*headings, "Alerts on conversation", "Peak", "Said to be better"], rows)


def with_talk(data, corpus, turn):
    """It hears one source of service calls and one other corpus, so it is tested on new voices."""
    sources = [
        [p for p in call_files(data) if p.name.startswith("aws") == s] for s in (True, False)
    ]
    for paths, name in zip(sources, ("meetings", "interviews"), strict=True):
        paths += [clip.path for clip in load_corpus(data / name)]
    own, unseen = halves(data, corpus, turn)
    model, _ = adapted(own, (N_CLIPS, 0, 0), *(f"--calm={path}" for path in sources[turn]))
    talk = [Played(analyse_file(model, path), []) for path in sources[1 - turn]]
    caught = alerted(model, unseen, "anger", N_TEST_CALLS)
    return (
        caught,
        sum(call.n_alerts > 0 for call in talk),
        len(talk),
        max(call.peak for call in talk),
    )


def talk_as_calm(data):
    """A real site's calm calls are conversation, so its model changes for conversation too."""
    jobs = (delayed(with_talk)(data, c, turn) for c in NEVER_TRAINED_ON for turn in (0, 1))
    rows = []
    for corpus, runs in zip(
        NEVER_TRAINED_ON, np.reshape(Parallel(-1)(jobs), (-1, 2, 4)), strict=True
    ):
        caught, n_alerted, n_played, peak = runs.T
        share = f"{n_alerted.sum():.0f} of {n_played.sum():.0f}"
        rows.append([corpus, f"{caught.mean():.0f}", share, f"{peak.max():.2f}"])
    print_table(["Site", "Caught", "Unseen conversations alerted", "Peak"], rows)


def curve_point(data, turn, n_clips):
    own, unseen = (
        [c for corpus in NEVER_TRAINED_ON for c in halves(data, corpus, turn)[side]]
        for side in (0, 1)
    )
    with tempfile.TemporaryDirectory() as scratch:
        seconds, peak_mb = measured(*write_site(Path(scratch), own, n_clips, 0, 0))
        model = load_model(Path(scratch, "site.joblib"))
    return (
        min(n_clips, len(own)),
        alerted(model, unseen, "anger", 2 * N_TEST_CALLS),
        seconds,
        peak_mb,
    )


def curve(data):
    """No one corpus has a thousand clips, so the three stand for one site here."""
    unseen = [[c for name in NEVER_TRAINED_ON for c in halves(data, name, t)[1]] for t in (0, 1)]
    before = [alerted(load_model("default"), clips, "anger", 2 * N_TEST_CALLS) for clips in unseen]
    rows = [["None", f"{np.mean(before):.0f}", "", ""]]
    for n_clips in CURVE:
        n_given, caught, seconds, peak_mb = np.transpose(
            [curve_point(data, t, n_clips) for t in (0, 1)]
        )
        sizes = " and ".join(f"{n:,.0f}" for n in dict.fromkeys(n_given))
        rows.append([sizes, f"{caught.mean():.0f}", f"{seconds.max():.0f}", f"{peak_mb.max():.0f}"])
    print_table(["Clips", "Caught", "Seconds", "MB"], rows)


def calls_by_speaker(data, folder):
    """Only neutral clips are used twice. A calm call has any emotion but anger, or is real talk."""
    rng, recordings = np.random.default_rng(0), []
    for speaker, clips in ScriptWriter(
        load_corpus(*(data / c for c in NEVER_TRAINED_ON))
    ).speakers.items():
        calm = clips.pop("neutral", [])
        for emotion in sorted(clips):
            for first in range(0, len(clips[emotion]) - 4, 5):
                script = list(rng.permutation(calm)[:N_CALM_OPENING])
                script += clips[emotion][first : first + 5]
                path = folder / f"{len(recordings)}.wav"
                soundfile.write(path, splice(script, rng)[0].clip(-1, 1), PHONE_RATE)
                recordings.append(Recording(path, emotion == "anger", speaker))
    talk = [
        *call_files(data),
        *(c.path for c in load_corpus(data / "meetings", data / "interviews")),
    ]
    return recordings + [Recording(path, False, str(path)) for path in talk]


def budgets(data):
    """Tune on half of the speakers, 500 times over. With few hours, the budgets are high."""
    model, rng, rows = load_model("default"), np.random.default_rng(0), []
    sweep = partial(tuning.alerts_by_sensitivity, model, None, tuning.SENSITIVITIES)
    with tempfile.TemporaryDirectory() as scratch:
        recordings = calls_by_speaker(data, Path(scratch))
        calls = analyse(recordings, model, sweep, open_file=file_opener("", None)).calls

    def curve_of(some):
        hours = sum(call.duration_s for call in some if not call.recording.is_angry) / 3600
        return tuning.curve_of_calls(some, tuning.SENSITIVITIES, hours)

    speakers, splits = sorted({call.recording.caller for call in calls}), []
    for _ in range(500):
        seen = set(rng.permutation(speakers)[::2])
        parts = (
            [c for c in calls if (c.recording.caller in seen) == side] for side in (True, False)
        )
        splits.append(list(map(curve_of, parts)))
    for budget in (5, 10, 20, 40):
        figures = []
        for known, unseen in splits:
            chosen = tuning.choose(known, budget, 1.0)
            stated, later = chosen.false_alerts_per_hour, unseen[known.index(chosen)]
            met = later.false_alerts_per_hour
            agrees = met.low <= stated.high and stated.low <= met.high
            within = met.value <= stated.high, stated.low <= met.value <= stated.high
            figures.append([chosen.sensitivity, stated.value, met.value, *within, agrees])
        means = np.mean(figures, axis=0)
        rows.append([budget, *(f"{x:.2f}" for x in means[:3]), *(f"{x:.0%}" for x in means[3:])])
    headings = ["Budget", "Sensitivity", "Stated", "Met", "Not above the interval", "Within it"]
    print_table([*headings, "The intervals overlap"], rows)
    print(f"calm hours: {sum(c.duration_s for c in calls if not c.recording.is_angry) / 3600:.2f}")


if __name__ == "__main__":
    run_parts(sites, talk_as_calm, curve, budgets)
