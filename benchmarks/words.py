"""Cues: how many are heard, how many are false, and how many live calls two cores can transcribe.

The sentences are model-written. `speech` and `live` need piper-tts, for their synthetic voices.
"""

import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common import (
    STREAMEMO,
    call_files,
    listen,
    of_type,
    peak_memory_mb,
    print_table,
    run_parts,
)
from benchmarks.senders import PACKET_BYTES, PACKET_S, Rtp, Server, call_audio, delays_ms, send_live
from benchmarks.voices import RATE, VOICES, spoken
from models.rebuild_cues import HERE, is_held_out, read_corpus, read_sentences
from streamemo import CueFinder, Phrases
from streamemo.events import CUE_KINDS
from streamemo.words.cue_classifier import CueClassifier, plain_words
from streamemo.words.sentence_encoder import load_sentence_encoder
from tests.helpers import pieces, raw

SENTENCES = Path(__file__).parent / "sentences"
LANGUAGES = ("en", "es", "fr", "de")
LIVE_S, CUE_EVERY_S = 120, 40


def share(outcomes):
    outcomes = list(outcomes)
    return f"{np.mean(outcomes):.1%} of {len(outcomes):,}"


def scores(rows, found):
    """The cues that were heard as their own kind, the look-alikes that were cued, and by kind."""
    pairs = [(kinds, set(cues)) for (_, kinds), cues in zip(rows, found, strict=True)]
    by_kind = (np.mean([k in cues for kinds, cues in pairs if k in kinds]) for k in CUE_KINDS)
    return [
        share(kinds <= cues for kinds, cues in pairs if kinds),
        share(bool(cues) for kinds, cues in pairs if not kinds),
        *(f"{each:.0%}" for each in by_kind),
    ]


def text(_):
    find, table = CueFinder().find, []
    for name in ("tuning", *LANGUAGES):
        rows = read_sentences(SENTENCES / f"{name}.tsv")
        table.append([name, *scores(rows, [find(sentence) for sentence, _ in rows])])
    print_table(["as text", "heard", "look-alikes cued", *CUE_KINDS], table)


def corpora(data):
    find = CueFinder().find
    banking, abuse = (
        [row for row in read_corpus(data, name) if is_held_out(name, row["text"])]
        for name in ("banking77", "convabuse")
    )
    cued = [(row["intent"] == "terminate_account", bool(find(row["text"]))) for row in banking]
    rated = [(float(row["share_abusive"]), "abuse" in find(row["text"])) for row in abuse]
    rows = [
        ["banking77, other than closing an account", share(c for closes, c in cued if not closes)],
        ["banking77, closing an account", share(c for closes, c in cued if closes)],
        ["convabuse, abusive to most raters", share(c for raters, c in rated if raters > 0.5)],
        ["convabuse, to exactly half", share(c for raters, c in rated if raters == 0.5)],
        ["convabuse, to under half", share(c for raters, c in rated if raters < 0.5)],
    ]
    print_table(["held-out rows", "cued"], rows)


def abuse_at_two_percent(data):
    """With the threshold moved to where 2% of the rows that fewer than half found abusive pass."""
    classify, encode = CueClassifier(HERE / "cues.safetensors"), load_sentence_encoder()
    rows = [row for row in read_corpus(data, "convabuse") if is_held_out("convabuse", row["text"])]
    sentences = [plain_words(row["text"]) or ["_"] for row in rows]
    place = classify.kinds.index("abuse")
    margins = np.array([classify(words, encode(" ".join(words)))[place] for words in sentences])
    raters = np.array([float(row["share_abusive"]) for row in rows])
    is_cued = margins > np.quantile(margins[raters < 0.5], 0.98, method="higher")
    groups = raters > 0.5, raters >= 0.5, raters < 0.5
    print_table(
        ["most raters", "half or more", "under half"], [[share(is_cued[g]) for g in groups]]
    )


def own_kinds(_):
    """Five examples of each kind. With look-alikes, each is left out in turn, and tested."""
    lines = [
        line.split("\t") for line in (SENTENCES / "own-kinds.tsv").read_text("utf-8").splitlines()
    ]
    table = []
    for language in LANGUAGES:
        uses = {}
        for _, kind, use, sentence in (line for line in lines if line[0] == language):
            uses.setdefault(kind, {}).setdefault(use, []).append(sentence)
        others = [s for s, kinds in read_sentences(SENTENCES / f"{language}.tsv") if not kinds]
        find = CueFinder({kind: uses[kind]["example"] for kind in uses}).find
        guarded = (
            kind in CueFinder({kind: Phrases(use["example"], set(use["none"]) - {s})}).find(s)
            for kind, use in uses.items()
            for s in use["none"]
        )
        table.append(
            [
                language,
                *(share(k in find(s) for k in uses for s in uses[k][u]) for u in ("test", "none")),
                share(guarded),
                share(kind in cues for cues in map(find, others) for kind in uses),
            ]
        )
    print_table(["", "heard", "look-alikes cued", "given two others", "other talk cued"], table)


def speech(_, name="en"):
    """Each sentence is a call of its own, through the real command."""
    rows = read_sentences(SENTENCES / f"{name}.tsv")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.wav") for number in range(len(rows))]
        for number, (sentence, _) in enumerate(rows):
            soundfile.write(paths[number], spoken(sentence, VOICES[number % len(VOICES)]), RATE)
        calls = listen(paths, "default", "--words")
    found = [[cue["kind"] for cue in of_type(events, "cue")] for events in calls]
    print_table(["spoken", "heard", "look-alikes cued", *CUE_KINDS], [[name, *scores(rows, found)]])


def quiet(data):
    """Audio that should give no cue. Agents' files have no role here, so they count too."""
    noises = [p for p in sorted(data.glob("nonspeech/*/*")) if p.parent.name != "hold_music"]
    groups = {
        "service calls": call_files(data),
        "meetings": sorted(data.glob("meetings/audio/*")),
        "hold music": sorted(data.glob("nonspeech/hold_music/*")),
        "noise": noises,
        "interviews": sorted(data.glob("interviews/audio/*")),
    }
    rows = []
    for name, paths in groups.items():
        events = [event for call in listen(paths, "default", "--words") for event in call]
        minutes = sum(end["duration"] for end in of_type(events, "stream_end")) / 60
        cues = Counter(cue["kind"] for cue in of_type(events, "cue"))
        rows.append([name, f"{minutes:.0f}", dict(cues) or 0, len(of_type(events, "alert"))])
    print_table(["", "minutes", "cues", "alerts"], rows)


def cued_audio(data):
    """The service calls, with a cue spliced in every so often."""
    rows = [s for s, kinds in read_sentences(SENTENCES / "en.tsv") if kinds][::5]
    packets = []
    for number, part in enumerate(pieces(call_audio(data), round(CUE_EVERY_S / PACKET_S))):
        cue = raw(spoken(rows[number % len(rows)], VOICES[number % len(VOICES)]) / 2, "ULAW")
        packets += part + pieces(cue, PACKET_BYTES)[:-1]
    return packets


def hold(packets, n_calls, *flags, duration_s=LIVE_S):
    server = Server("rtp", *flags)
    sender = Rtp(server.address, packets, n_calls)
    cpu_s, began = server.cpu_s(), time.monotonic()
    sent_at = send_live(sender, len(packets), range(n_calls), duration_s)
    cores, memory = (server.cpu_s() - cpu_s) / duration_s, server.memory_mb()
    for call in range(n_calls):
        sender.bye(call)
    time.sleep(15)
    events = server.stop()
    ends = of_type(events, "stream_end")
    speech_s = sum(end["speech_time"] for end in ends)
    late_s = [cue["read_at"] - began - cue["at"] for cue in of_type(events, "cue")]
    return [
        f"{n_calls} {' '.join(flags)}",
        f"{speech_s / n_calls / duration_s:.0%}",
        f"{sum(end.get('untranscribed_time', 0) for end in ends) / speech_s:.1%}",
        "{:.1f}, {:.1f} of {}".format(*np.percentile(late_s, [50, 95]), len(late_s))
        if late_s
        else "",
        "{:.0f}, {:.0f}".format(*np.percentile(delays_ms(events, sender, sent_at), [50, 99])),
        f"{cores:.2f}",
        f"{memory:.0f}",
    ]


LIVE_HEADINGS = [
    "calls",
    "speech",
    "skipped",
    "cue p50, p95, s",
    "tone p50, p99, ms",
    "cores",
    "MB",
]


def live(data):
    packets = cued_audio(data)
    print_table(
        LIVE_HEADINGS,
        [hold(packets, 40, duration_s=40), *(hold(packets, n, "--words") for n in (40, 30))],
    )


def overload(data):
    print_table(LIVE_HEADINGS, [hold(cued_audio(data), 200, "--words", duration_s=60)])


def recordings(data):
    rows = []
    for name, paths in (("one call", call_files(data)[1:2]), ("a folder", call_files(data))):
        began = time.monotonic()
        command = [*STREAMEMO, "listen", "--words", "--no-log", *paths]
        memory = peak_memory_mb(subprocess.Popen(command))
        elapsed_s = time.monotonic() - began
        audio_s = sum(soundfile.info(path).duration for path in paths)
        rows.append([name, f"{audio_s:.0f}", f"{audio_s / elapsed_s:.0f}", f"{memory:.0f}"])
    print_table(["", "seconds", "times real time, with start-up", "MB"], rows)


if __name__ == "__main__":
    run_parts(
        text, corpora, abuse_at_two_percent, own_kinds, speech, quiet, live, overload, recordings
    )
