import json
import re
from datetime import date

import pytest

from tests.helpers import Process, parse, posix_only, refusal, run, wait_until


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


def at(minutes):
    return f"2026-03-04T{12 + int(minutes) // 60}:{int(minutes) % 60:02}:{minutes % 1 * 60:02.0f}Z"


def piece(name, start, end, reason="idle", middle=lambda name: "", source="ws://h:1", **fields):
    """A caller's stream as release 0.1.0 logged it, between two times in minutes."""
    shared = {"call": "c", "role": "caller"}
    began = {"source": source, "codec": "mulaw", "sample_rate": 8000, "model": "m", "priors": {}}
    totals = {"speech_time": 0, "emotion_time": {}, "alerts": 0, "lost_packets": 0} | fields
    return (
        line("stream_start", name, time=at(start), analysed=True, **began, **shared)
        + middle(name)
        + line(
            "stream_end",
            name,
            time=at(end),
            duration=60 * (end - start),
            reason=reason,
            **totals,
            **shared,
        )
    )


def report(log, text):
    log.write_text(text)
    run("report", log, "-o", log.with_suffix(".html"))
    return log.with_suffix(".html").read_text("utf-8")


def lengths(page):
    return re.findall(r"\d\d:\d\d</td><td>([\d:]+)", page)


def test_the_report_shows_all_of_a_call_that_came_in_pieces(log):
    def alert(name):
        return line("alert", name, rule="r", emotion="anger", at=3, text="the last piece")

    pieces = [piece(f"c#{n}", 4 * n, 4 * n + 3) for n in range(12)]
    page = report(log, "".join(pieces) + piece("c#12", 48, 51, "hangup", alert))
    assert (lengths(page), "the last piece" in page) == (["51:00"], True)


@pytest.mark.parametrize(
    "text",
    [
        piece("c#1", 0, 1, "hangup") + piece("c#2", 1.5, 2.5, "hangup"),
        piece("c#1", 0, 1) + piece("c#2", 120, 121),
        piece("a", 0, 1, source="a.pcap") + piece("b", 0, 1, source="b.pcap"),
        piece("a", 0, 1, "shutdown", source="a.wav") * 2,
    ],
    ids=["after a hang-up", "hours later", "in another file", "in another run"],
)
def test_calls_that_share_an_id_are_separate_rows(log, text):
    assert lengths(report(log, text)) == ["1:00", "1:00"]


def test_the_time_for_which_a_monitor_was_down_was_not_analysed(log):
    page = report(log, piece("c#1", 0, 1, "shutdown") + piece("c#1", 3, 4, "hangup"))
    assert (lengths(page), "2:00 not analysed" in page) == (["4:00"], True)


def shed(name):
    return line("notice", name, time=at(0.25), kind="audio_dropped", message="m")


@pytest.mark.parametrize(
    "fields", [{"unanalysed_time": 45}, {"middle": shed}], ids=["now", "0.1.0"]
)
def test_time_that_was_not_analysed_shows_in_every_view(log, fields):
    page = report(log, piece("c#1", 0, 1, **fields))
    assert ("0:45 not analysed" in page, "<td>unknown" in page, "0&nbsp;s" in page) == (
        True,
        True,
        False,
    )
    assert "0:45 not analysed" in run("tail", log, "--dashboard").stdout.splitlines()[2]


def test_the_report_counts_the_lines_that_it_skipped(log):
    odd_times = [
        LINES[0].replace("2026-03-04T12", year) for year in ("0001-01-01T00", "9999-12-31T23")
    ]
    assert "9 lines skipped" in report(log, "".join(LINES + odd_times) + "oops\n\n" * 7)


@pytest.mark.parametrize("newer", [LINES[0].replace('"v": 1', '"v": 2'), '{"v": 2, "type": "new"}'])
def test_events_of_a_newer_version_are_refused(log, tmp_path, newer):
    log.write_text(LINES[0] + newer)
    assert "upgrade" in refusal("report", log, "-o", tmp_path / "day.html")
    assert not (tmp_path / "day.html").exists()
