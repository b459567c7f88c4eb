import json
import re
from datetime import date

import pytest

from tests.helpers import Process, parse, posix_only, refusal, run, wait_until


def line(kind, stream, **fields):
    return (
        json.dumps(
            {"v": 1, "type": kind, "time": "2026-03-04T12:00:00Z", "stream": stream, **fields}
        )
        + "\n"
    )


def utterance(stream, emotion, start=0):
    fields = {
        "start": start,
        "end": start + 3,
        "emotion": emotion,
        "confidence": 1,
        "probabilities": {emotion: 1},
    }
    return line("utterance", stream, **fields)


LINES = [
    utterance("calm.wav", "neutral"),
    utterance("cross.wav", "anger"),
    utterance("<b>worst", "anger"),
    line(
        "alert", "<b>worst", rule="r", emotion="anger", at=3, text="3 s of anger", call="<script>"
    ),
]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.jsonl").write_text("".join(LINES))
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("", [0, 1, 2, 3]),
        ("--alerts", [3]),
        ("--emotion Angry", [1, 2, 3]),
        ("--stream c*.wav", [0, 1]),
        ("--stream <script>", [3]),
        ("--stream c* -n 1", [1]),
        ("-n 0", []),
    ],
)
def test_filters(log, flags, kept):
    assert run("tail", log, *flags.split()).stdout == "".join(LINES[n] for n in kept)


def test_a_log_as_an_editor_saved_it(log):
    log.write_bytes(b"\xef\xbb\xbf" + "\n".join(LINES).replace("\n", "\r\n").encode().rstrip())
    done = run("tail", log)
    assert (done.stdout, done.stderr) == ("".join(LINES), "")


def test_a_damaged_line_is_named_and_skipped(log):
    log.write_text(LINES[0] + "oops\n" + LINES[1])
    done = run("tail", log)
    assert (len(parse(done.stdout)), "line 2" in done.stderr) == (2, True)


def test_what_is_not_a_log_is_refused(call, tmp_path):
    assert "not an event log" in refusal("tail", call)
    assert "No such file" in refusal("tail", tmp_path / "none")


@posix_only
def test_follow_survives_half_lines_renaming_and_truncation(log):
    tail = Process("tail", log, "-f", "-n", 1)
    tail.wait_for("alert")
    with log.open("a", buffering=1) as file:
        file.write(LINES[0] + LINES[1][:20])
        tail.wait_for("utterance", stream="calm.wav")
        file.write(LINES[1][20:])
    log.rename(log.with_suffix(".1"))
    log.write_text(utterance("renamed", "fear") * 2)
    tail.wait_for("utterance", 2, stream="renamed")
    log.write_text(utterance("cut", "fear"))
    wait_until(lambda: tail.events[-1]["stream"] == "cut")
    assert [event["stream"] for event in tail.stop()] == [
        "<b>worst",
        "calm.wav",
        "cross.wav",
        "renamed",
        "renamed",
        "cut",
    ]


def test_the_report_ranks_by_trouble_and_keeps_names_as_text(log, tmp_path):
    run("report", log, "-o", tmp_path / "day.html", "--day", "2026-03-04", env={"TZ": "UTC"})
    page = (tmp_path / "day.html").read_text("utf-8")
    assert re.findall(r"<tr><td>\d+</td><td>([^<]+)", page) == [
        "&lt;b&gt;worst",
        "cross.wav",
        "calm.wav",
    ]
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")
    run("report", log, "-o", tmp_path / "day.html", "--day", date.today())
    assert "No calls" in (tmp_path / "day.html").read_text("utf-8")


def test_the_report_never_replaces_its_log(log):
    assert "also an input" in refusal("report", log, "-o", log)
