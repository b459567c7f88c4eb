"""Speed against the peer, and of every other interface. The peer needs `pip install opensmile`."""

import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dpkt
import joblib
import numpy as np
import soundfile
from rich.console import Console
from sklearn.metrics import recall_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import streamemo
from benchmarks.common import (
    MODELS,
    STREAMEMO,
    call_files,
    listen,
    memory_mb,
    of_type,
    print_table,
    run_parts,
)
from benchmarks.senders import call_audio
from streamemo.training import FeatureSet, load_corpus
from streamemo.training.corpus.clips import clip_groups
from streamemo.training.extraction.simulated_line import SimulatedLine
from streamemo.views.dashboard.screen import Dashboard
from tests.helpers import pieces, rtp

N_REPEATS = 10  # of the calls, which makes three hours
N_RUNS = 2
ONE_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1"}


def timed(command, stdin=None, **options):
    """The least CPU and wall seconds of a few runs, workers included."""
    runs = []
    for _ in range(N_RUNS):
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        subprocess.run(
            command,
            input=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
            env=ONE_THREAD,
            **options,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        runs.append((sum(after[:2]) - sum(before[:2]), time.monotonic() - began))
    return np.min(runs, axis=0)


def cpu_s(work):
    with threadpool_limits(1):
        work()
        began = time.process_time()
        work()
        return time.process_time() - began


def duration_s(paths):
    return sum(soundfile.info(path).duration for path in paths)


def against_the_peer(data):
    from benchmarks import peer

    clips, rng = load_corpus(data / "cremad"), np.random.default_rng(0)
    rows = [
        peer.features(32768 * SimulatedLine().transmit(*clip.read(), rng)[0], 8000)
        for clip in clips
    ]
    features, labels = np.array(rows), np.array([clip.emotion for clip in clips])
    svm = make_pipeline(StandardScaler(), LinearSVC(C=0.003, class_weight="balanced"))
    guesses = cross_val_predict(svm, features, labels, cv=PredefinedSplit(clip_groups(clips) % 5))
    print(f"The peer's UAR on CREMA-D: {recall_score(labels, guesses, average='macro'):.1%}\n")
    calls, rows = call_files(data) * N_REPEATS, []
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(svm.fit(features, labels), path := f"{folder}/svm.joblib")
        commands = {"peer": [sys.executable, peer.__file__, path]}
        commands |= {name: [*STREAMEMO, "listen", "--model", name] for name in MODELS}
        for name, command in commands.items():
            whole, start = (
                timed([*command, *calls])[0],
                timed([*command, data / "wav/addf8-Alaw-GW.wav"])[0],
            )
            rows.append((name, whole, whole - start))
    print_table(
        ["", "CPU s", "× real time", "against the peer", "the same, less start-up"],
        [
            [
                n,
                f"{s:.2f}",
                f"{duration_s(calls) / s:.0f}",
                f"{rows[0][1] / s:.2f}×",
                f"{rows[0][2] / net:.2f}×",
            ]
            for n, s, net in rows
        ],
    )


def features_alone(data):
    """On the calls' utterances, on one core."""
    from benchmarks import peer

    paths, utterances = call_files(data), []
    for path, events in zip(paths, listen(paths, "default"), strict=True):
        samples = soundfile.read(path, dtype="float32")[0]
        utterances += [
            samples[round(u["start"] * 8000) : round(u["end"] * 8000)]
            for u in of_type(events, "utterance")
        ]

    def extract(make):
        for samples in utterances:
            extractor = make()
            extractor.feed(samples)
            extractor.finish()

    speech, model = (
        np.concatenate([np.pad(u, (0, 2640)) for u in utterances]),
        streamemo.load_model("default"),
    )
    work = {
        "openSMILE IS09": lambda: [peer.SMILE(samples, 8000) for samples in utterances],
        "is09": lambda: extract(FeatureSet("is09").make_extractor),
        "encoder": lambda: extract(FeatureSet("encoder").make_extractor),
        "the whole default model": lambda: streamemo.Monitor(model, 8000).feed(speech),
    }
    speech_s = sum(map(len, utterances)) / 8000
    print_table(
        ["", "× real time, on speech"],
        [[name, f"{speech_s / cpu_s(job):.0f}"] for name, job in work.items()],
    )


def both_cores(data):
    command = [*STREAMEMO, "listen", *call_files(data) * 4 * N_REPEATS]
    one = timed(
        command, preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    )[1]
    two = timed(command)[1]
    print_table(
        ["400 recordings", "seconds", "speed"],
        [["one core", f"{one:.1f}", "1×"], ["two", f"{two:.1f}", f"{one / two:.2f}×"]],
    )


def start_up(data):
    """Until the first audio has come out as an event or, for a server, until it is ready."""
    rows = []
    for model in MODELS:
        for source in ("-", "rtp://:0"):
            times = []
            for _ in range(5):
                began, command = (
                    time.monotonic(),
                    [*STREAMEMO, "listen", source, "--model", model, "--format", "mulaw"],
                )
                with subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    bufsize=0,
                ) as process:
                    process.stdin.write(bytes(160))
                    process.stdout.readline()
                    times.append(time.monotonic() - began)
                    memory = memory_mb(process)
                    process.terminate()
            rows.append([model, source, f"{np.median(times):.2f}", f"{memory:.0f}"])
    print_table(["model", "source", "seconds", "MB"], rows)


def ten_hours_piped(data):
    audio, rows = b"".join(call_audio(data)), []
    hour = (audio * 4)[: 3600 * 8000]
    with subprocess.Popen(
        [*STREAMEMO, "listen", "--format", "mulaw"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    ) as process:
        for _ in range(10):
            process.stdin.write(hour)
            rows.append(f"{memory_mb(process):.0f}")
    print_table(["hour", *range(1, 11)], [["MB", *rows]])


def interfaces(data):
    packets = call_audio(data) * 3
    audio_s, model = len(packets) / 50, streamemo.load_model("default")
    samples = np.concatenate(
        [soundfile.read(path, dtype="float32")[0] for path in call_files(data)]
    )

    def feed(size):
        monitor = streamemo.Monitor(model, 8000)
        for chunk in pieces(samples, size):
            monitor.feed(chunk)

    rows = [
        [
            f"Python, chunks of {size // 8} ms",
            f"{len(samples) / 8000 / cpu_s(partial(feed, size)):.0f}× real time",
        ]
        for size in (160, 8000)
    ]
    piped_s = timed([*STREAMEMO, "listen", "--format", "mulaw"], b"".join(packets))[0]
    rows.append(["pipe", f"{audio_s / piped_s:.0f}× real time"])
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(wide := f"{folder}/wide.wav", np.repeat(samples, 6), 48000)
        rows.append(
            [
                "48 kHz file",
                f"{len(samples) / 8000 / timed([*STREAMEMO, 'listen', wide])[0]:.0f}× real time",
            ]
        )
        with open(capture := f"{folder}/calls.pcap", "wb") as file:
            writer = dpkt.pcap.Writer(file, linktype=101)
            for n, packet in enumerate(packets):
                udp = dpkt.udp.UDP(sport=4000, dport=5000, ulen=180, data=rtp(n, 160 * n, packet))
                writer.writepkt(bytes(dpkt.ip.IP(p=17, data=udp)), n / 50)
        rows.append(
            ["capture", f"{audio_s / timed([*STREAMEMO, 'listen', capture])[0]:.0f}× real time"]
        )

        calls = [  # with a `file`, each repeat would replace the one before
            [{name: value for name, value in event.items() if name != "file"} for event in events]
            for events in listen(call_files(data), "default")
        ]
        with open(log := Path(folder, "log.jsonl"), "w") as file:
            n_events = 0
            while n_events < 1_000_000:
                for events in calls:
                    file.writelines(
                        json.dumps(event | {"stream": f"call-{n_events}"}) + "\n"
                        for event in events
                    )
                    n_events += len(events)
        for arguments in (
            ["tail"],
            ["tail", "--alerts"],
            ["tail", "--dashboard"],
        ):
            rows.append(
                [
                    f"{' '.join(arguments)}, a million events",
                    f"{timed([*STREAMEMO, *arguments, log])[0]:.1f} s",
                ]
            )

    board, console = Dashboard(""), Console(file=io.StringIO(), force_terminal=True, width=160)
    for n in range(500):
        board.write(
            [
                streamemo.parse_event(json.dumps(e | {"stream": f"call-{n}"}))
                for e in calls[n % len(calls)][:-1]
            ]
        )
    rows.append(
        [
            "dashboard, 500 streams at 160×50",
            f"{1000 * cpu_s(lambda: console.print(board.render(160, 50))):.1f} ms a frame",
        ]
    )
    print_table(["interface", "CPU, start-up included for commands"], rows)


if __name__ == "__main__":
    run_parts(against_the_peer, features_alone, both_cores, start_up, ten_hours_piped, interfaces)
