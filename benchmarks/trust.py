"""How well do the bundled models name emotions? No score is on a speaker that the model has heard.

`unseen.py` scores the alert, on whole corpora that a model has not met.
"""

import csv
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from joblib import Parallel, delayed

from benchmarks.calls import FOUR, N_CALM_OPENING, ROOM, ScriptWriter, play
from benchmarks.common import MODELS, call_files, listen, of_type, print_table, run_parts
from benchmarks.held_out import corpus_of, trained_without
from models import rebuild
from streamemo import load_model
from streamemo.training import Settings, evaluate_method, evaluate_model, load_corpus
from streamemo.training.corpus.clips import clip_groups
from streamemo.training.evaluation.scores import score
from streamemo.training.extraction.simulated_line import PHONE_RATE, SimulatedLine

N_FOLDS = 5
AGES = {"6 to 9": range(10), "10 to 17": range(10, 18), "18 to 37": range(18, 100)}
UNUSED_MUSIC = Path("/usr/share/asterisk/moh")  # Debian's asterisk-moh-opsound-wav


def held_out(data, name):
    """For each fold of the speakers: a model, and the clips that it was kept from."""
    by_corpus, folds = defaultdict(list), [[] for _ in range(N_FOLDS)]
    for clip in rebuild.speech_clips(data):
        by_corpus[clip.corpus].append(clip)
    for clips in by_corpus.values():
        for clip, group in zip(clips, clip_groups(clips), strict=True):
            folds[group % N_FOLDS].append(clip)
    jobs = (delayed(trained_without)(data, name, set(f).__contains__, alert=False) for f in folds)
    return list(zip(Parallel(-1)(jobs), folds, strict=True))


def of_corpus(clips, corpus):
    return [clip for clip in clips if corpus_of(clip) == corpus]


def column_of(data, corpus, heading):
    """That column of the corpus's manifest, by the name of each clip's file."""
    with (data / corpus / "manifest.csv").open() as file:
        return {Path(row["path"]).name: row[heading] for row in csv.DictReader(file)}


def report(measure, data):
    """`measure` yields rows of a name and a figure; the table has a column for each model."""
    columns = [dict(measure(data, name)) for name in MODELS]
    print_table(["", *MODELS], [[row, *(column[row] for column in columns)] for row in columns[0]])


def corpus_scores(data, name):
    """UAR without and with a labelled baseline."""
    folds = held_out(data, name)
    for corpus in ("cremad", "emodb", "banglaser", "javanese", "emovo", "nemo", "turev"):
        parts = [(model, of_corpus(clips, corpus)) for model, clips in folds]
        if not parts[0][1]:
            parts = [(load_model(name), load_corpus(data / corpus, emotions=FOUR))]
        results = [evaluate_model(model, clips).predictions for model, clips in parts]
        merged = replace(
            results[0],
            clips=[clip for result in results for clip in result.clips],
            probabilities=np.concatenate([result.probabilities for result in results]),
            with_baseline=np.concatenate([result.with_baseline for result in results]),
            models=(),
        )
        sex_of = column_of(data, corpus, "sex")
        sexes = np.array([sex_of[clip.path.name] for clip in merged.clips])
        for sex in ("", *sorted(set(sexes) - {""})):
            scores = score(merged, sexes == sex if sex else None)
            yield f"{corpus} {sex}", f"{scores.uar:.1%} / {scores.uar_with_baseline:.1%}"


def by_age(data, name):
    """Each speaker of `speechocean` reads their sentences as one call."""
    age_of, emotions = column_of(data, "speechocean", "age"), defaultdict(Counter)
    for model, clips in held_out(data, name):
        speakers = ScriptWriter(of_corpus(clips, "speechocean")).speakers.values()
        scripts = [speaker["neutral"] for speaker in speakers]
        for script, call in zip(scripts, play(scripts, model), strict=True):
            age = int(age_of[script[0].path.name])
            ages = next(label for label, years in AGES.items() if age in years)
            emotions[ages].update(u["emotion"] for u in of_type(call.events, "utterance"))
    for ages in AGES:
        shares = (emotions[ages][e] / emotions[ages].total() for e in ("neutral", "anger"))
        yield f"aged {ages}: neutral / anger", " / ".join(f"{share:.1%}" for share in shares)


def usual_settings(data, name):
    usual = Settings(features=rebuild.RECIPES[name].features)
    for corpus, split in (("emodb", "loso"), ("cremad", N_FOLDS)):
        scores = evaluate_method(usual, load_corpus(data / corpus), split).scores
        yield (
            f"{corpus} alone: UAR without / with a labelled baseline, calibration error",
            f"{scores.uar:.1%} / {scores.uar_with_baseline:.1%}, {scores.calibration_error:.3f}",
        )


def ordinary_calls(data, name):
    paths = call_files(data)
    events = dict(zip((path.name for path in paths), listen(paths, name), strict=True))
    utterances = {file: of_type(stream, "utterance") for file, stream in events.items()}
    counts = Counter(u["emotion"] for stream in utterances.values() for u in stream)
    for emotion in ("anger", "neutral", "uncertain"):
        yield f"{emotion}, of the utterances", f"{counts[emotion] / counts.total():.1%}"
    with (data / "calls" / "speech-spans.csv").open() as file:
        spans = [
            (row["path"], float(row["start"]), float(row["end"])) for row in csv.DictReader(file)
        ]
    found = [
        any(u["start"] < end and u["end"] > start for u in utterances[file])
        for file, start, end in spans
        if end - start >= 0.5
    ]
    yield "labelled speech spans with an event", f"{sum(found)} of {len(found)}"


def acting_in_a_room(data, name):
    """A calm start, then about 20 s of each emotion."""
    acts, n_clips, leads = ("anger", "happiness", "sadness"), 6, defaultdict(list)
    for model, clips in held_out(data, name):
        writer = ScriptWriter(of_corpus(clips, "cremad"))
        scripts = [
            writer.pick(speaker, "neutral", N_CALM_OPENING)
            + [c for act in acts for c in writer.pick(speaker, act, n_clips)]
            for speaker in writer.speakers
        ]
        for call in play(scripts, model, ROOM):
            for number, act in enumerate(acts):
                first = N_CALM_OPENING + number * n_clips
                chances = [
                    u["probabilities"] for u in call.utterances(first, first + n_clips - 1)[:3]
                ]
                leads[act].append(any(max(p, key=p.get) == act for p in chances))
    for act, outcomes in (*leads.items(), ("any", np.concatenate(list(leads.values())))):
        yield f"{act} leads within three utterances", f"{np.mean(outcomes):.0%}"


def other_sounds(data, name):
    """Each kind is played to a speech check that was trained without it."""
    speech, other = rebuild.extract(name, data)
    kinds = sorted({clip.emotion for clip in other.clips})
    rng, heard, total = np.random.default_rng(0), Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:

        def measure(kind, recordings, model):
            paths = [Path(folder, f"{n}.wav") for n in range(len(recordings))]
            for path, recording in zip(paths, recordings, strict=True):
                soundfile.write(
                    path,
                    SimulatedLine().transmit(*soundfile.read(recording, dtype="float32"), rng)[0],
                    PHONE_RATE,
                )
            for events in listen(paths, model):
                heard[kind] += events[-1]["speech_time"]
                total[kind] += events[-1]["duration"]

        for left_out in (kinds[n::N_FOLDS] for n in range(N_FOLDS)):
            check = rebuild.speech_check(speech, other.where(~np.isin(other.labels, left_out)))
            replace(load_model(name), speech_check=check).save(
                model := Path(folder, "model.joblib")
            )
            for kind in left_out:
                measure(
                    kind, sorted({clip.path for clip in other.clips if clip.emotion == kind}), model
                )
        used = {clip.path.stem for clip in other.clips}
        measure(
            "other hold music", [p for p in UNUSED_MUSIC.glob("*.wav") if p.stem not in used], name
        )
    for kind in sorted(total):
        yield f"{kind}, time with an emotion", f"{heard[kind] / total[kind]:.1%}"
    yield "all", f"{heard.total() / total.total():.1%}"


def _part(measure):
    def part(data):
        report(measure, data)

    part.__name__ = measure.__name__
    return part


if __name__ == "__main__":
    parts = (ordinary_calls, corpus_scores, by_age, acting_in_a_room, other_sounds, usual_settings)
    run_parts(*map(_part, parts))
