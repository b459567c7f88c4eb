"""Regenerate the JSON Schema, and the pictures of the demo in the terminal and in the browser."""

import io
import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
from playwright.sync_api import sync_playwright
from rich.console import Console

from streamemo import Alert, Event, load_model
from streamemo.cli.demo import CALL, CAPTION, TAGS, subtitle
from streamemo.runner.commands import AnalysisSettings
from streamemo.runner.runner import Runner
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.source import RecordingSource
from streamemo.tagging.tagger import Tagger
from streamemo.views.dashboard.screen import Dashboard

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, HEIGHT = 92, 23


def event_schema():
    schema = msgspec.json.schema(Event)
    for name, definition in schema["$defs"].items():
        if "enum" in definition:  # a later release may add values
            definition |= {"type": "string", "examples": definition.pop("enum")}
            continue
        if name in ("File", "Review"):
            continue
        definition["required"] += ["v", "time"] + ["stream"] * (name != "Notice")
        definition["properties"] |= {
            "v": {"const": 1},
            "time": {"type": "string", "format": "date-time"},
        }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A streamemo event",
        **schema,
    }


class SavingDashboard(Dashboard):
    """Saves its picture just after the first alert."""

    def write(self, events):
        super().write(events)
        if any(isinstance(event, Alert) for event in events):
            threading.Timer(1.0, self.save).start()

    def save(self):
        console = Console(file=io.StringIO(), record=True, width=WIDTH, force_terminal=True)
        console.print(self.render(WIDTH, HEIGHT))
        picture = console.export_svg(title="streamemo demo")
        picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.S)  # it would fetch a font
        (DOCS / "dashboard.svg").write_text(picture, "utf-8")


def save_console():
    """Once the head start is over, and while one call alerts and another is close to it."""
    command = [sys.executable, "-m", "streamemo", "demo", "--web"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as demo,
        sync_playwright() as playwright,
    ):
        try:
            link = next(filter(None, (re.search(r"http\S+", line) for line in demo.stderr)))[0]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 640})
            page.goto(link)
            page.wait_for_timeout(15_000)
            page.wait_for_selector("#floor:has(.row.alert):has(.row.rising)", timeout=300_000)
            page.screenshot(path=DOCS / "console.png")
        finally:
            demo.terminate()


if __name__ == "__main__":
    save_console()
    (DOCS / "events.schema.json").write_text(json.dumps(event_schema(), indent=1) + "\n")
    source = RecordingSource(CALL, FeedOptions(roles=("caller", "agent"), realtime=True), CALL.name)
    runner = Runner(
        [source], AnalysisSettings(load_model("default"), "default"), tagger=Tagger(TAGS)
    )
    runner.sinks.append(
        SavingDashboard(CAPTION, runner.streams.meters, runner.streams.reset_baseline, subtitle)
    )
    runner.run()
