"""Can a supervisor trust the bundled models? Every score is on speakers that the model never heard.

The bundled recipes are trained again without the speakers to be tested, and cached.
"""

import csv
import hashlib
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.calls import N_CALM_OPENING, ROOM, ScriptWriter, live_uar, play
from benchmarks.common import MODELS, call_files, listen, of_type, print_table, run_parts
from models import rebuild
from streamemo import load_model
from streamemo.files import cache_folder
from streamemo.model.loading import bundled_path
from streamemo.training import Settings, evaluate_method, evaluate_model, load_corpus
from streamemo.training.corpus.clips import clip_groups
from streamemo.training.evaluation.scores import score
from streamemo.training.extraction.simulated_line import PHONE_RATE, SimulatedLine

N_FOLDS = 5
FOUR = ("anger", "happiness", "neutral", "sadness")
UNUSED_MUSIC = Path("/usr/share/asterisk/moh")  # Debian's asterisk-moh-opsound-wav


def held_out(data, name):
    """For each fold, and for all of EMO-DB: a model file, and the clips that it was kept from."""
    clips = rebuild.speech_clips(data)
    corpora = np.array([clip.corpus for clip in clips])
    folds = np.zeros(len(clips), int)
    for corpus in np.unique(corpora):
        rows = np.flatnonzero(corpora == corpus)
        folds[rows] = clip_groups([clips[row] for row in rows]) % N_FOLDS
    tests = {f"fold{n}": folds == n for n in range(N_FOLDS)} | {"emodb": corpora == "emodb"}
    version = hashlib.sha256(bundled_path(name).read_bytes()).hexdigest()[:12]
    examples, models = None, {}
    for key, unseen in tests.items():
        path = cache_folder() / "held-out" / f"{name}-{version}-{key}.joblib"
        if not path.exists():
            examples = examples or rebuild.extract(name, data)
            known = examples[0].where(~unseen[examples[0].clip_index])
            rebuild.build(name, known, examples[1]).save(path)
        models[key] = (
            path,
            [clip for clip, is_unseen in zip(clips, unseen, strict=True) if is_unseen],
        )
    return models.pop("emodb"), list(models.values())


def of_corpus(clips, corpus):
    return [clip for clip in clips if Path(clip.corpus).name == corpus]


def report(measure, data):
    """`measure` yields rows of a name and a figure; the table has a column for each model."""
    columns = [dict(measure(data, name)) for name in MODELS]
    print_table(["", *MODELS], [[row, *(column[row] for column in columns)] for row in columns[0]])


def corpus_scores(data, name):
    (no_emodb, emodb), folds = held_out(data, name)
    for corpus in ("cremad", "emodb", "nemo"):
        if corpus == "nemo":
            parts = [(bundled_path(name), load_corpus(data / "nemo", emotions=FOUR))]
        else:
            parts = [(path, of_corpus(clips, corpus)) for path, clips in folds]
        results = [evaluate_model(load_model(path), clips).predictions for path, clips in parts]
        merged = replace(
            results[0],
            clips=[clip for result in results for clip in result.clips],
            probabilities=np.concatenate([result.probabilities for result in results]),
            with_baseline=np.concatenate([result.with_baseline for result in results]),
            models=(),
        )
        with (data / corpus / "manifest.csv").open() as file:
            sex_of = {Path(row["path"]).name: row["sex"] for row in csv.DictReader(file)}
        sexes = np.array([sex_of[clip.path.name] for clip in merged.clips])
        for label, keep in (("all", None), ("women", sexes == "female"), ("men", sexes == "male")):
            scores = score(merged, keep)
            yield (
                f"{corpus} UAR without / with a labelled baseline, {label}",
                f"{scores.uar:.1%} / {scores.uar_with_baseline:.1%}",
            )
        errors = [
            score(p).calibration_error
            for p in (merged, replace(merged, probabilities=merged.with_baseline))
        ]
        yield (
            f"{corpus} calibration error without / with a labelled baseline",
            f"{errors[0]:.3f} / {errors[1]:.3f}",
        )
    scores = evaluate_model(load_model(no_emodb), emodb).scores
    yield "emodb left wholly out, UAR", f"{scores.uar:.1%} / {scores.uar_with_baseline:.1%}"
    usual = Settings(features=rebuild.RECIPES[name].features)
    for corpus, split in (("emodb", "loso"), ("cremad", N_FOLDS)):
        scores = evaluate_method(usual, load_corpus(data / corpus), split).scores
        yield (
            f"{corpus} alone with the usual settings: UAR, calibration error",
            f"{scores.uar:.1%} / {scores.uar_with_baseline:.1%}, {scores.calibration_error:.3f}",
        )


def ordinary_calls(data, name):
    paths = call_files(data)
    events = dict(zip((path.name for path in paths), listen(paths, name), strict=True))
    utterances = {file: of_type(stream, "utterance") for file, stream in events.items()}
    counts = Counter(u["emotion"] for stream in utterances.values() for u in stream)
    for emotion in ("anger", "neutral", "uncertain"):
        yield f"{emotion}, of the utterances", f"{counts[emotion] / counts.total():.1%}"
    yield "alerts", sum(len(of_type(stream, "alert")) for stream in events.values())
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


def _writers(data, name, corpora):
    """A corpus's name, a model, and speakers that it has not heard."""
    (no_emodb, emodb), folds = held_out(data, name)
    yield "emodb", no_emodb, ScriptWriter(emodb)
    yield "nemo", bundled_path(name), ScriptWriter(load_corpus(data / "nemo"))
    for corpus in corpora:
        for path, clips in folds:
            yield corpus, path, ScriptWriter(of_corpus(clips, corpus))


def calm_calls(data, name):
    calls = defaultdict(list)
    for corpus, model, writer in _writers(data, name, ("cremad", "librispeech", "asterisk")):
        speakers = list(writer.speakers)[:20] * (3 if len(writer.speakers) <= 10 else 1)
        for n_voices in (1, 2)[: len(writer.speakers)]:
            calls[corpus] += play(
                [writer.long_and_calm(speaker, n_voices) for speaker in speakers], model
            )
    for corpus, played in calls.items():
        yield (
            f"{corpus}, calls with an alert",
            f"{sum(call.n_alerts > 0 for call in played)} of {len(played)}",
        )
    played = [call for group in calls.values() for call in group]
    hours = sum(call.duration_s for call in played) / 3600
    yield "false alerts", f"{sum(call.n_alerts for call in played)} in {hours:.1f} h"


def angry_calls(data, name):
    hits = defaultdict(list)
    for corpus, model, writer in _writers(data, name, ("cremad",)):
        speakers = list(writer.speakers) * (1 if corpus == "cremad" else 10)
        for kind, scripts, first_angry in (
            (
                "turning, within five",
                [writer.turning(speaker) for speaker in speakers],
                N_CALM_OPENING,
            ),
            (
                "turning, two voices",
                [writer.with_agent(v, writer.turning(v)) for v in speakers],
                2 * N_CALM_OPENING,
            ),
            (
                "from the start, within six",
                [writer.pick(speaker, "anger", 6) for speaker in speakers],
                0,
            ),
        ):
            hits[f"{corpus} {kind}"] += [
                call.alerted_after(first_angry) for call in play(scripts, model)
            ]
        if corpus == "emodb":
            for call in play(
                [writer.turning(speaker, n_clips=60) for speaker in writer.speakers], model
            ):
                hits["emodb, still anger after three minutes"] += [
                    u["emotion"] == "anger" for u in call.utterances(-10, -1)
                ]
    yield from ((row, f"{np.mean(outcomes):.0%}") for row, outcomes in hits.items())


def after_three_calm(data, name):
    """Each clip ends a call of its own, which opens with three other, neutral ones."""
    folds = held_out(data, name)[1]
    for corpus in ("cremad", "emodb"):
        parts = [(path, of_corpus(clips, corpus)) for path, clips in folds]
        yield f"{corpus} UAR, live", f"{live_uar(parts):.1%}"
    nemo = load_corpus(data / "nemo", emotions=FOUR)
    yield "nemo UAR, live", f"{live_uar([(bundled_path(name), nemo)]):.1%}"


def acting_in_a_room(data, name):
    """A calm start, then about 20 s of each emotion."""
    acts, n_clips, leads = ("anger", "happiness", "sadness"), 6, defaultdict(list)
    for model, clips in held_out(data, name)[1]:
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
    parts = (
        ordinary_calls,
        corpus_scores,
        after_three_calm,
        angry_calls,
        calm_calls,
        acting_in_a_room,
        other_sounds,
    )
    run_parts(*map(_part, parts))
