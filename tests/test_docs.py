import ast
import json
import re
import shutil

import jsonschema
import pytest

from scripts.make_docs import event_schema
from streamemo import AlertEndReason, EndReason, NoticeKind, load_model
from tests.helpers import DEMO, ROOT, analyse, of_type, parse, run, run_here

SCHEMA = json.loads((ROOT / "docs/events.schema.json").read_text())
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    "arrays errors events files hub labels nats_cluster processes spreadsheet status tags text"
    " transcript",
    "audio",
    "features",
    "model clips",
    "words",
    "monitor sources calls",
    "tagging",
    "sinks readers views",
    "console rules",
    "runner training erasing",
    "cli",
]
TRAINING_STAGES = [
    "dask_cluster folds progress training_set",
    "corpus",
    "extraction calls",
    "sampling",
    "network",
    "trees",
    "alert_threshold settings speech_check",
    "pipeline",
    "evaluation",
    "adaptation",
]


def test_real_output_fits_the_published_schema():
    assert json.loads(json.dumps(event_schema())) == SCHEMA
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
        text = (page.parent / (target or page.name)).read_text("utf-8", "replace")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        assert not anchor or anchor in [
            h.lower().replace(",", "").replace(" ", "-") for h in headings
        ]


@pytest.mark.parametrize(
    "command",
    [
        "listen",
        "serve",
        "user",
        "tail",
        "report",
        "erase",
        "demo",
        "devices",
        "test-alert",
        "train",
        "evaluate",
        "tune",
        "inspect",
        "record",
    ],
)
def test_each_command_has_an_example(command):
    assert f"Example: streamemo {command}" in run_here(command, "--help").stdout


@pytest.mark.parametrize(
    ("package", "layers"), [("streamemo", LAYERS), ("streamemo.training", TRAINING_STAGES)]
)
def test_imports_point_one_way(package, layers):
    rank = {name: number for number, layer in enumerate(layers) for name in layer.split()}
    folder = ROOT.joinpath(*package.split("."))
    for path in set(folder.rglob("*.py")) - set(folder.glob("__*__.py")):
        own = path.relative_to(folder).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(f"{package}."):
                other = node.module.removeprefix(f"{package}.").partition(".")[0]
                assert rank[other] <= rank[own], (path, node.module)


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(paths) > 30
    assert [p for p in paths if not (ROOT / "streamemo" / p).exists()] == ["streamemo/"]


def test_every_kind_of_notice_and_end_reason_is_documented():
    text = (ROOT / "docs/events.md").read_text("utf-8")
    assert [
        value for value in (*NoticeKind, *EndReason, *AlertEndReason) if f"`{value}`" not in text
    ] == []


def test_the_worked_utterance_is_what_the_default_model_gives(default):
    text = (ROOT / "docs/methods.md").read_text("utf-8")
    row = re.search(r"With the priors \|(.*)\|", text)[1]
    events = analyse(default, DEMO, roles="caller,agent")
    utterance, (alert,) = of_type(events, "utterance")[3], of_type(events, "alert")
    assert f"from {utterance['start']} s to {utterance['end']} s" in text
    assert f"the alert comes at {alert['at']} s" in text
    stated = [float(cell) for cell in row.split("|")]
    assert list(utterance["probabilities"].values()) == pytest.approx(stated, abs=0.02)
