"""The voice bots in `examples`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamemo
from tests.helpers import (
    RATE,
    ROOT,
    analyse,
    as_dicts,
    monitor_events,
    of_type,
    pieces,
    unavailable,
)


@pytest.mark.parametrize("name", ["asyncio", "pipecat"])
def test_a_bot_hands_over_at_the_files_alert(default, call, name):
    """Pipecat needs older libraries than ours, so it has an environment of its own."""
    python = sys.executable if name == "asyncio" else os.environ.get("PIPECAT_PYTHON")
    command = [python or unavailable("PIPECAT_PYTHON is not set"), ROOT / f"examples/{name}_bot.py"]
    done = subprocess.run([*command, call], capture_output=True, text=True, timeout=120)
    (alert,) = of_type(analyse(default, call), "alert")
    expected = f"Handing the call to a person at {alert['at']} s: {alert['text']}\n"
    assert (done.returncode, done.stdout) == (0, expected), done.stderr


def test_threads_may_share_a_model_and_take_turns_with_a_monitor(default, speech):
    calls = [speech[n * RATE :] for n in range(4)]
    monitors, events = [streamemo.Monitor(default, RATE) for _ in calls], [[] for _ in calls]
    with ThreadPoolExecutor(4) as threads:
        for chunks in zip(*(pieces(call[: 24 * RATE], RATE) for call in calls), strict=True):
            for made, fed in zip(
                events, threads.map(streamemo.Monitor.feed, monitors, chunks), strict=True
            ):
                made += fed
    found = [
        as_dicts(made + monitor.close()) for made, monitor in zip(events, monitors, strict=True)
    ]
    assert found == [monitor_events(default, call[: 24 * RATE]) for call in calls]
