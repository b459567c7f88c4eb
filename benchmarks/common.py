"""What the benchmarks share. Run each as `python -m benchmarks.NAME DATA` from the checkout."""

import contextlib
import json
import platform
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path

import psutil

STREAMEMO = [sys.executable, "-m", "streamemo"]
MODELS = ("default", "classic")


def data_folder():
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("name the data folder, which docs/data.md describes")
    return Path(sys.argv[1]).resolve()


def run_parts(*parts):
    """Each part takes the data folder. Further arguments pick parts by name."""
    data = data_folder()
    print(f"{psutil.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in parts:
        if len(sys.argv) == 2 or part.__name__ in sys.argv[2:]:
            print(f"\n## {part.__name__}\n", flush=True)
            part(data)


def print_table(headings, rows):
    for row in chain((headings, ["---"] * len(headings)), rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def listen(paths, model, *flags):
    """Each file's events, through the real command."""
    command = [*STREAMEMO, "listen", "--model", str(model), *flags, *map(str, paths)]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    events = {str(path): [] for path in paths}
    for event in map(json.loads, lines):
        events[event["stream"]].append(event)
    return [events[str(path)] for path in paths]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def memory_mb(process):
    """Resident memory, with that of its workers."""
    total = 0
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(process.pid)
        for member in (parent, *parent.children(recursive=True)):
            total += member.memory_info().rss
    return total / 1e6


def peak_memory_mb(process):
    """Waits for the process, which must succeed."""
    peak = 0
    while process.poll() is None:
        peak = max(peak, memory_mb(process))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def call_files(data):
    return sorted((data / "calls").glob("*.flac"))
