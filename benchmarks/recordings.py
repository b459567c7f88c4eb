"""From a folder of recordings to a report, and the cost of reports and erasure as a log grows."""

import itertools
import math
import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile
from msgspec.structs import replace

import streamemo
from benchmarks.calls import PHONE_RATE, ScriptWriter, splice
from benchmarks.common import STREAMEMO, call_files, peak_memory_mb, print_table, run_parts
from streamemo.cli.demo import CALL
from streamemo.events import TaggedEvent
from streamemo.training import load_corpus

N_RECORDINGS = 2000
FORMATS = {
    "wav": {},
    "flac": {},
    "ogg": {},
    "mp3": {},
    "ulaw": {"format": "RAW", "subtype": "ULAW"},
}
PATTERN = "{queue}/{began:%Y%m%d-%H%M%S}_{agent}_{customer}"
QUEUES = ("billing", "deliveries", "sales", "support")
N_AGENTS = 40


def make_folder(data, folder, n_recordings=N_RECORDINGS):
    """Yesterday's calls, spliced from EMOVO's clips. About one in seven turns angry."""
    writer, rng = ScriptWriter(load_corpus(data / "emovo")), np.random.default_rng(0)
    morning = datetime.now().replace(hour=8, minute=0, second=0) - timedelta(days=1)
    for number, speaker in enumerate(writer.cast(n_recordings, "neutral", "anger")):
        script = writer.pick(speaker, "neutral", 4)
        if rng.random() < 0.15:
            script += writer.pick(speaker, "anger", 5) + writer.pick(speaker, "neutral", number % 8)
        suffix = list(FORMATS)[number % len(FORMATS)]
        began = morning + timedelta(hours=rng.triangular(0, 3, 10))
        name = f"{began:%Y%m%d-%H%M%S}_{101 + rng.integers(N_AGENTS)}_C{number:05}.{suffix}"
        path = folder / rng.choice(QUEUES) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, splice(script, rng)[0].clip(-1, 1), PHONE_RATE, **FORMATS[suffix])


def measured(*arguments):
    """The seconds that a command takes, and its peak megabytes."""
    began, quiet = time.monotonic(), dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    peak_mb = peak_memory_mb(subprocess.Popen([*STREAMEMO, *map(str, arguments)], **quiet))
    return time.monotonic() - began, peak_mb


def folder_to_csv(data):
    with tempfile.TemporaryDirectory() as scratch:
        folder, logs = Path(scratch, "calls"), [Path(scratch, name) for name in ("a", "b")]
        make_folder(data, folder)
        listen = ["listen", folder, "--name-pattern", PATTERN, "--log"]
        whole_s, peak_mb = measured(*listen, logs[0])
        killed = subprocess.Popen([*STREAMEMO, *listen, logs[1]], stderr=subprocess.DEVNULL)
        while not logs[1].exists() or logs[1].stat().st_size < logs[0].stat().st_size / 2:
            time.sleep(0.05)
        killed.kill()
        killed.wait()
        resumed_s, _ = measured(*listen, logs[1], "--resume")
        idle_s, _ = measured(*listen, logs[1], "--resume")
        for log in logs:
            report_s, _ = measured("report", log, "--day", "yesterday", "-o", f"{log}.csv")
        first, second = (Path(f"{log}.csv").read_text().splitlines()[1:] for log in logs)
    hours = sum(float(row.split(",")[2]) for row in first) / 3600
    rows = [
        ["recordings, and hours", f"{N_RECORDINGS:,}, {hours:.1f}"],
        ["listen", f"{whole_s:.0f} s, {peak_mb:.0f} MB"],
        ["report", f"{report_s:.1f} s, {len(first):,} rows"],
        ["--resume after kill -9 halfway", f"{resumed_s:.0f} s, {len(second):,} rows"],
        ["rows that differ", len(set(first) ^ set(second))],
        ["--resume with nothing to do", f"{idle_s:.1f} s"],
    ]
    print_table(["", ""], rows)


def logged_calls(data):
    """The events of the service calls, and of the demo's, which has an alert."""
    model = streamemo.load_model("default")
    calls = [streamemo.classify_file(model, path) for path in call_files(data)]
    demo = streamemo.classify_file(model, CALL, roles="caller,agent")
    return [*calls, [event for event in demo if event.role == "caller"]]


def write_log(path, calls, n_events=math.inf, times=None):
    """These calls again and again, as a server logs them, with an agent's side and four tags."""
    number, first = 0, datetime.now(UTC) - timedelta(days=20)
    with path.open("wb") as file:
        for now in times or (first + timedelta(seconds=10 * n) for n in itertools.count()):
            if n_events <= 0:
                break
            events = calls[number % len(calls)]
            tags = {"agent": str(number % N_AGENTS), "queue": QUEUES[number % 3]}
            tags |= {"team": f"team {number % 5}", "customer": f"C{number:07}"}
            call = f"CA{number:032x}"
            agent = [replace(events[0], analysed=False), replace(events[-1], alerts=0)]
            sides = [("agent", agent[0]), *(("caller", e) for e in events), ("agent", agent[1])]
            for role, event in sides:
                now += timedelta(milliseconds=1)
                fields = {"time": now, "stream": f"{call}:{role}#{number}", "call": call}
                fields |= {"tags": tags} if isinstance(event, TaggedEvent) else {}
                if isinstance(event, streamemo.StreamStart):
                    fields |= {"source": "ws://127.0.0.1:9000", "file": None, "began": None}
                elif isinstance(event, streamemo.StreamEnd):
                    fields |= {"reason": streamemo.EndReason.HANGUP, "file_streams": None}
                file.write(replace(event, role=role, **fields).to_json() + b"\n")
            n_events, number = n_events - len(sides), number + 1
    return number


def reports(data):
    """Short calls keep eight utterances."""
    calls = logged_calls(data)
    short = [events[:-1][:9] + events[-1:] for events in calls]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log.jsonl")
        for kind, n_events in (
            (calls, 250_000),
            (calls, 10**6),
            (calls, 2 * 10**6),
            (short, 10**6),
        ):
            n_calls = write_log(log, kind, n_events)
            figures = [
                measured("report", log, "-o", f"{scratch}/report.html"),
                measured("report", log, "-o", f"{scratch}/report.csv"),
                measured("erase", log, "--tag", "customer=C0000007"),
            ]
            cells = (f"{seconds:.1f} s, {peak_mb:.0f} MB" for seconds, peak_mb in figures)
            rows.append([f"{n_events:,}", f"{n_calls:,}", *cells])
    print_table(["Events", "Calls", "`report` as HTML", "`report` as CSV", "`erase`"], rows)


if __name__ == "__main__":
    run_parts(folder_to_csv, reports)
