import gzip
import json

import pytest

from tests.helpers import Process, of_type, parse, posix_only, refusal, run, wait_until, write_log
from tests.logs import call_events


def line(kind, stream, /, **fields):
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


def test_tags_choose_whole_streams_and_a_name_may_be_used_again(tmp_path):
    billing = call_events("a", "=A!", tags={"queue": "Billing", "team": "x"})
    others = call_events("b", tags={"queue": "sales", "team": "x"}) + call_events("a")
    log = write_log(tmp_path / "log", billing + others)
    assert parse(run("tail", log, "--tag", "Queue=billing", "--tag", "team=x").stdout) == billing
    either = run("tail", log, "--tag", "queue=billing", "--tag", "queue=sales", "--alerts")
    assert parse(either.stdout) == of_type(billing, "alert")


def test_a_gzipped_log_is_read_and_one_that_is_cut_off_says_so(log):
    packed = gzip.compress(log.read_bytes())
    log.write_bytes(packed)
    assert run("tail", log).stdout == "".join(LINES)
    log.write_bytes(packed[:-12])
    assert "cut off" in refusal("tail", log)
