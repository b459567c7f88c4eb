"""What would a new site see? Each corpus is scored by a model that was trained without all of it.

python -m benchmarks.unseen DATA default           # two seeds
python -m benchmarks.unseen DATA quick             # the bundled model, with no training
"""

from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed

from benchmarks.calls import (
    FOUR,
    N_CALM_OPENING,
    Played,
    ScriptWriter,
    calibration_error,
    play,
    uar,
    votes,
)
from benchmarks.common import call_files, of_type, print_table, run_parts
from benchmarks.held_out import corpus_of, fold_of, trained_without
from streamemo import load_model
from streamemo.training import load_corpus
from streamemo.training.corpus.clips import Clip
from tests.helpers import monitor_events

TRAINED_ON = ("emodb", "cremad", "banglaser", "javanese")
NEVER_TRAINED_ON = ("emovo", "nemo", "turev")
AVERAGED = ("emodb", "cremad", "banglaser", "javanese", "emovo", "nemo")  # turev has single words
READ_ALOUD = ("librispeech", "speechocean")
OFFSETS_S = (0.0, 0.02, 0.04)
N_CALLS = 80
N_SEEDS = 2


def is_unseen_reader(clip):
    return corpus_of(clip) in READ_ALOUD and fold_of(clip) == 0


def model_without(data, name, corpora, **changes):
    """A fifth of the readers and children are left out with the corpora, to be tested too."""

    def is_left_out(clip):
        return corpus_of(clip) in corpora or (bool(corpora) and is_unseen_reader(clip))

    return trained_without(data, name, is_left_out, **changes)


def conversations(data, model, offsets_s=OFFSETS_S):
    """Recordings with no anger in them, played whole at each offset."""
    recordings = {"calls": [Clip(path, "neutral") for path in call_files(data)]}
    recordings |= {corpus: load_corpus(data / corpus) for corpus in ("meetings", "interviews")}
    played = defaultdict(list)
    for corpus, clips in recordings.items():
        for samples, rate in map(Clip.read, clips):
            for offset_s in offsets_s:
                events = monitor_events(model, samples[round(offset_s * rate) :], rate)
                played[corpus].append(Played(events, []))
    return played


def readers(data, model):
    """Each speaker's passage or sentences, one after another."""
    clips = filter(is_unseen_reader, load_corpus(*(data / corpus for corpus in READ_ALOUD)))
    scripts = [speaker["neutral"] for speaker in ScriptWriter(clips).speakers.values()]
    return [call for at_s in OFFSETS_S for call in play(scripts, model, offset_s=at_s)]


def turning_calls(writer, emotion):
    return [writer.turning(name, emotion) for name in writer.cast(N_CALLS, "neutral", emotion)]


def after_three_calm(writer, model):
    ends = [(name, e) for e in FOUR for name in writer.cast(N_CALLS, "neutral", e)]
    return votes(model, [writer.after_calm(*writer.pick(name, e, 1)) for name, e in ends])


def score_corpus(data, model, corpus, highest_false):
    writer = ScriptWriter(load_corpus(data / corpus))
    speakers, scripts = writer.cast(N_CALLS, "neutral", "anger"), turning_calls(writer, "anger")
    turning = [play(scripts, model, offset_s=offset_s) for offset_s in OFFSETS_S]
    alerted = np.array([[call.n_alerts > 0 for call in calls] for calls in turning])
    two_voices = [writer.with_agent(*pair) for pair in zip(speakers, scripts, strict=True)]
    outcomes = after_three_calm(writer, model)

    def caught(calls, first=N_CALM_OPENING):
        return np.mean([call.alerted_after(first) for call in calls])

    def only(emotion, n_clips):
        return play([writer.pick(name, emotion, n_clips) for name in speakers], model)

    shares = {
        "Escalations alerted": caught(turning[0]),
        "The same at the lowest threshold with no false alert": np.mean(
            [call.passed_after(N_CALM_OPENING, highest_false) for call in turning[0]]
        ),
        "The same with a calm second voice": caught(play(two_voices, model), 2 * N_CALM_OPENING),
        "The same in bursts": caught(play(scripts, model, bursts=True)),
        "Angry from the start": caught(only("anger", 6), 0),
        "Calm calls alerted": caught(only("neutral", 9), 0),
        "Calls that turn cheerful alerted": caught(
            play(turning_calls(writer, "happiness"), model), 0
        ),
        "Of those alerted at any offset, at all": alerted.all(0).sum()
        / max(alerted.any(0).sum(), 1),
        "UAR after three calm utterances": uar(outcomes),
        "Calibration error then": calibration_error(outcomes),
    }
    return {row: 100 * share for row, share in shares.items()}


def score_model(data, model, corpora, has_unseen_readers):
    """The figures on conversation, and on each of these corpora."""
    played = conversations(data, model)
    if has_unseen_readers:
        played["readers and children"] = readers(data, model)
    talk = {}
    for kind, calls in played.items():
        emotions = [u["emotion"] for call in calls for u in of_type(call.events, "utterance")]
        anger = 100 * emotions.count("anger") / len(emotions)
        talk[kind] = sum(call.n_alerts for call in calls), max(call.peak for call in calls), anger
    highest_false = max(peak for _, peak, _ in talk.values())
    scores = {corpus: score_corpus(data, model, corpus, highest_false) for corpus in corpora}
    return model.alert_threshold, talk, scores


def score_fold(data, name, corpus, seed):
    if corpus:
        return score_model(data, model_without(data, name, [corpus], seed=seed), [corpus], True)
    model = model_without(data, name, [], seed=seed) if seed else load_model(name)
    return score_model(data, model, NEVER_TRAINED_ON, False)


def spread(values, digits=0):
    """The mean, and the range if there is one."""
    mean, low, high = (f"{x:.{digits}f}" for x in (np.mean(values), min(values), max(values)))
    return mean if low == high else f"{mean} ({low}–{high})"


def report(results):
    by_corpus, talks = defaultdict(list), defaultdict(list)
    for _, talk, scores in results:
        for corpus, rows in scores.items():
            by_corpus[corpus].append(rows)
        for kind, figures in talk.items():
            talks[kind].append(figures)
    table = []
    for row in by_corpus["nemo"][0]:
        seeds = {corpus: [rows[row] for rows in runs] for corpus, runs in by_corpus.items()}
        means = np.mean([seeds[corpus] for corpus in AVERAGED if corpus in seeds], axis=0)
        table.append([row, spread(means, 1), *map(spread, seeds.values())])
    print_table(["Percent", "Mean, without turev", *by_corpus], table)
    table = []
    for kind, figures in talks.items():
        n_alerts, peaks, angers = zip(*figures, strict=True)
        table.append([kind, sum(n_alerts), spread(peaks, 2), spread(angers, 1)])
    print_table(["", "Alerts", "Peak score", "Utterances called anger, %"], table)
    print("thresholds:", spread([threshold or 0 for threshold, _, _ in results], 1))


def run_folds(data, name, n_seeds):
    jobs = [(corpus, seed) for seed in range(n_seeds) for corpus in (*TRAINED_ON, None)]
    report(Parallel(-1)(delayed(score_fold)(data, name, *job) for job in jobs))


def quick(data):
    report([score_fold(data, "default", None, 0)])


def default(data):
    run_folds(data, "default", N_SEEDS)


def classic(data):
    run_folds(data, "classic", 1)


if __name__ == "__main__":
    run_parts(quick, default, classic)
