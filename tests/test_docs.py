import ast
import json
import re
import shutil

import jsonschema
import pytest

from scripts.make_docs import event_schema
from streamemo import load_model
from tests.helpers import DEMO, ROOT, parse, run, run_here

SCHEMA = json.loads((ROOT / "docs/events.schema.json").read_text())
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    {"arrays", "errors", "events", "files", "labels", "nats_cluster", "text"},
    {"audio", "features", "model"},
    {"monitor", "sinks", "readers", "calls", "views", "sources"},
    {"runner", "training"},
    {"cli"},
]


def test_real_output_fits_the_published_schema():
    assert event_schema() == SCHEMA
    flags = "--model classic --roles caller,agent --alert-emotions neutral --node a"
    events = parse(run("listen", DEMO, "missing.wav", *flags.split()).stdout)
    assert len({event["type"] for event in events}) == 5
    for event in events:
        jsonschema.validate(event, SCHEMA)
        assert set(event) <= set(
            re.findall(r"`(\w+)`", (ROOT / "docs/events.md").read_text("utf-8"))
        )


def test_the_python_examples_run(corpus, call, tmp_path, monkeypatch, capsys):
    shutil.copytree(corpus, tmp_path / "clips")
    shutil.copy(call, tmp_path / "call.wav")
    monkeypatch.chdir(tmp_path)
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S
    ):
        exec(example, {})
    assert '"type":"utterance"' in capsys.readouterr().out
    assert load_model("full.joblib").emotions == ("anger", "neutral")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"), re.M
        )
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "command",
    [
        "listen",
        "tail",
        "report",
        "demo",
        "devices",
        "test-alert",
        "train",
        "evaluate",
        "inspect",
        "record",
    ],
)
def test_each_command_has_an_example(command):
    assert f"Example: streamemo {command}" in run_here(command, "--help").stdout


def test_imports_point_one_way():
    rank = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    for path in (ROOT / "streamemo").rglob("*.py"):
        own = path.relative_to(ROOT / "streamemo").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if (
                isinstance(node, ast.ImportFrom)
                and node.module.startswith("streamemo.")
                and own in rank
            ):
                assert rank[node.module.split(".")[1]] <= rank[own], (path, node.module)
