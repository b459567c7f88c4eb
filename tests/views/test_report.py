import gzip
import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from streamemo.calls.totals import Totals
from tests.helpers import DEMO, parse, refusal, report_rows, run, run_here, write_log
from tests.logs import NOON, call_events

OLD_LOG = Path(__file__).with_name("log-0.1.0.jsonl")  # as that release wrote it


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def page(log, *flags):
    assert run_here("report", log, "-o", log.with_suffix(".html"), *flags).returncode == 0
    return log.with_suffix(".html").read_text("utf-8")


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def later(minutes):
    return NOON + timedelta(minutes=minutes)


@pytest.mark.parametrize(
    ("sounds", "options", "expected"),
    [
        ("====", {}, ("neutral", "neutral", "no alert")),
        ("", {}, ("no speech", "no speech", "no alert")),
        ("?A?===", {}, ("anger", "neutral", "no alert")),
        ("===AAA!=====.", {}, ("neutral", "neutral", "calmed down")),
        ("===AAA!==", {}, ("neutral", "neutral", "calming")),
        ("===AAA!==", {"role": "mixed"}, ("neutral", "neutral", "alert still open")),
        ("AAA!A=", {}, ("anger", "anger", "did not calm down")),
        ("AAA!=====.AA", {}, ("anger", "anger", "did not calm down")),
        ("===AAA!=====.", {"reason": None}, ("neutral", "unknown", "unknown")),
        ("====", {"reason": "shutdown"}, ("neutral", "unknown", "unknown")),
        ("", {"end": {"unanalysed_time": 30}}, ("unknown", "unknown", "unknown")),
    ],
)
def test_how_a_call_began_and_ended(log, sounds, options, expected):
    rows = report_rows(write_log(log, call_events("c", sounds, **options)))
    assert cells(rows, "opening", "closing", "outcome") == [expected]


def test_a_row_has_the_calls_figures_and_the_tags_of_both_its_sides(log):
    agent = call_events("c", "", tags={"agent": "7"}, role="agent", stream="a")
    agent[0]["analysed"] = False
    caller = call_events("c", "=AAA!", tags={"queue": "q", "duration": "long"})
    (row,) = report_rows(write_log(log, agent + caller))
    expected = {"call": "c", "duration": "16.00", "alerts": "1", "first_alert": "16.00"}
    expected |= {"anger_time": "9.00", "unanalysed_time": "0.00", "analysed": "fully"}
    assert row.items() >= (expected | {"agent": "7", "queue": "q", "tag:duration": "long"}).items()


@pytest.mark.parametrize("start", [{"alert_emotions": ["sadness"]}, {}], ids=["now", "0.1.0"])
def test_the_emotions_that_the_rule_watches_are_counted(log, start):
    calls = {"cross": "AAAA", "low": "=S", "lowest": "SSS!"}
    write_log(log, [e for name, s in calls.items() for e in call_events(name, s, start=start)])
    assert cells(report_rows(log), "watched", "watched_time", "anger_time") == [
        ("sadness", "0.00", "12.00"),
        ("sadness", "3.00", "0.00"),
        ("sadness", "9.00", "0.00"),
    ]
    assert re.findall(r'class="name">(\w+)', page(log)) == ["lowest", "low", "cross"]
    assert "</b>of sadness" in page(log)


def test_a_breakdown_gives_counts_beside_rates_and_no_rate_for_what_was_not_analysed(log):
    calls = [("AAA!", "10", 0), ("===", "10", 61), ("===", "9", 62), ("===", None, 1440)]
    events = call_events("shed", "", tags={"agent": "11"}, end={"unanalysed_time": 9})
    for number, (sounds, agent, minutes) in enumerate(calls):
        events += call_events(f"c{number}", sounds, later(minutes), agent and {"agent": agent})
    rows = report_rows(write_log(log, events), "--by", "Agent")
    assert cells(rows, "agent", "calls", "calls_alerted", "alert_rate") == [
        ("9", "1", "0", "0.0"),
        ("10", "2", "1", "0.5"),
        ("11", "1", "0", ""),
        ("", "1", "0", "0.0"),
    ]
    assert [row["calls"] for row in report_rows(log, "--by", "day,hour")] == ["2", "2", "1"]
    for fact in ("By day", "By hour", "By agent", "1 of 2 (50%)", "no measure of an agent"):
        assert fact in page(log)
    assert "they have agent" in refusal("report", log, "-o", f"{log}.csv", "--by", "agnet")


def test_the_range_of_a_rate_is_wilsons():
    assert Totals(n_analysed=10, n_alerted=2).rate_range == pytest.approx(
        (0.0567, 0.5098), abs=1e-4
    )


def test_days_are_local_and_go_by_when_a_call_was_recorded(log, tmp_path):
    write_log(log, call_events("c", start={"began": "2026-02-01T23:30:00Z"}))
    output = tmp_path / "r.csv"
    run("report", log, "--day", "2026-02-02", "-o", output, env={"TZ": "CET-1"})
    assert "c,2026-02-02T00:30:00+01:00," in output.read_text()


def test_an_empty_result_fails_and_says_what_the_logs_hold(log, tmp_path):
    calls = (call_events(f"c{n}", time=later(1440 * n), tags={"queue": "q"}) for n in (0, 1, 2, 9))
    write_log(log, [event for call in calls for event in call])
    done = run("report", log, "--day", "today", "-o", tmp_path / "r.html", env={"TZ": "UTC"})
    assert done.returncode == 1
    for text in (done.stderr, (tmp_path / "r.html").read_text("utf-8")):
        assert "The logs cover 2026-03-13, 2026-03-04 to 2026-03-06." in text
    done = run_here("report", log, "--tag", "queue=x", "-o", tmp_path / "r.csv")
    assert (done.returncode, "The values of queue are q." in done.stderr) == (1, True)


def test_rotated_logs_in_any_order_and_copies_of_them_give_the_same_rows(log, tmp_path):
    events = call_events("a", "===AAA!") + call_events("b", "AA", later(1), {"queue": "q"})
    expected = report_rows(write_log(log, events))
    oldest, middle = write_log(tmp_path / "log.2", events[:3]), tmp_path / "log.1"
    (tmp_path / "log.2.gz").write_bytes(gzip.compress(oldest.read_bytes()))
    write_log(middle, events[3:-2])
    write_log(tmp_path / "log.1.backup", events[3:6])
    write_log(log, events[-2:])
    assert report_rows(log, *sorted(tmp_path.glob("log.*"))) == expected


def test_logs_that_overlap_count_each_call_once(log, tmp_path):
    events = [event for n in range(4) for event in call_events(f"c{n}", "=AA!", later(n))]
    expected = report_rows(write_log(log, events))
    parts = [
        write_log(tmp_path / f"{n}", part) for n, part in enumerate([events[8:], events[6:15]])
    ]
    assert report_rows(log, *parts) == expected


def test_a_call_that_began_before_the_logs_does_not_look_calm(log):
    rows = report_rows(write_log(log, call_events("c", "AAA!==")[5:]))
    assert cells(rows, "alerts", "analysed", "opening") == [("1", "partly", "unknown")]


def test_after_a_transfer_an_alert_stays_with_the_agent_who_had_it(log):
    first = call_events("c", "AAA!", tags={"agent": "1"}, reason="idle")
    second = call_events("c", "=", later(1), {"agent": "2", "team": "t"}, stream="c#2")
    assert cells(report_rows(write_log(log, first + second)), "agent", "team") == [("1", "t")]


@pytest.mark.parametrize("text", ["=1+1", "+44 20", "-2", "@SUM(A1)", " =1", "x;=1+1", '"=1'])
def test_no_cell_is_a_formula(log, text):
    write_log(log, call_events(text, tags={"customer": text, text: "v"}, node=text, id="r-1"))
    for rows in (report_rows(log), report_rows(log, "--by", "customer")):
        parts = [p for pair in rows[0].items() for cell in pair for p in cell.split(";")]
        assert not [part for part in parts if part.lstrip(' "').startswith(tuple("=+-@"))]
        assert rows[0]["customer"].replace("'", "") == text


def test_excel_is_told_when_a_csv_file_is_not_ascii(log):
    assert report_rows(write_log(log, call_events("c", tags={"team": "Köln"})))[0]["team"] == "Köln"
    assert log.with_name("report.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_recorders_link_comes_from_the_log_or_the_template_and_is_only_ever_http(log):
    events = call_events("a/1", tags={"agent": "x&y"}, start={"recording_url": "https://r/1"})
    write_log(log, events + call_events("b", start={"recording_url": "javascript:alert(1)"}))
    assert [row["recording_url"] for row in report_rows(log)] == ["https://r/1", ""]
    rows = report_rows(log, "--recording-url", "https://r/{began:%Y/%m}/{call}?a={Agent}")
    assert [row["recording_url"] for row in rows] == ["https://r/2026/03/a%2F1?a=x%26y", ""]
    assert "fixed host" in refusal(
        "report", log, "-o", f"{log}.csv", "--recording-url", "http://{x}/"
    )


def test_a_log_of_the_first_release_opens_whole_in_every_view(log, monkeypatch):
    shutil.copy(OLD_LOG, log)
    shutil.copy(DEMO, log.with_name("call.ogg"))
    monkeypatch.chdir(log.parent)
    assert cells(report_rows(log), "call", "duration", "alerts", "anger_time", "outcome") == [
        ("call.ogg", "32.88", "1", "10.14", "calming"),
        ("calm.wav", "10.00", "0", "0.00", "no alert"),
    ]
    for fact in ("4 s of anger", "missing.wav: No such file", "Play from 0:11"):
        assert fact in page(log)
    assert parse(run("tail", log).stdout) == parse(OLD_LOG.read_text())
    board = run("tail", log, "--dashboard").stdout
    assert ("2 ended  1 alert" in board, "call.ogg" in board.splitlines()[2]) == (True, True)


def test_what_cannot_be_written_is_refused(log):
    write_log(log, call_events("c"))
    assert "also an input" in refusal("report", log, "-o", log, run=run_here)
    assert "FILE.csv" in refusal("report", log, "-o", log.with_suffix(".xlsx"), run=run_here)


def piece(number, start, end, reason="idle", source="ws://h:1", **fields):
    """A caller's stream as release 0.1.0 logged it, between two times in minutes."""
    first, last = call_events(
        "c", "", later(start), None, reason, {"source": source}, fields, stream=f"c#{number}"
    )
    return [first, last | {"time": later(end).isoformat(), "duration": 60 * (end - start)}]


def test_all_of_a_call_that_came_in_pieces_is_shown(log):
    events = [event for n in range(12) for event in piece(n, 4 * n, 4 * n + 3)]
    first, last = piece(12, 48, 51, "hangup")
    alert = call_events("c", "A!", later(48), stream="c#12")[2]
    write_log(log, [*events, first, alert, last])
    assert cells(report_rows(log), "duration", "first_alert") == [("3060.00", "2884.00")]
    assert "heard of the part from 48:00" in page(log)


@pytest.mark.parametrize(
    "events",
    [
        piece(1, 0, 1, "hangup") + piece(2, 1.5, 2.5, "hangup"),
        piece(1, 0, 1) + piece(2, 120, 121),
        piece(1, 0, 1, source="a.pcap") + piece(2, 0, 1, source="b.pcap"),
        piece(1, 0, 1, "shutdown", source="a.wav") * 2,
    ],
    ids=["after a hang-up", "hours later", "in another file", "in another run"],
)
def test_calls_that_share_an_id_are_separate_rows(log, events):
    assert cells(report_rows(write_log(log, events)), "duration") == [("60.00",), ("60.00",)]


def test_the_time_for_which_a_monitor_was_down_was_not_analysed(log):
    write_log(log, piece(1, 0, 1, "shutdown") + piece(1, 3, 4, "hangup"))
    assert cells(report_rows(log), "duration", "unanalysed_time") == [("240.00", "120.00")]
    assert "2:00 not analysed" in page(log)


SHED = {"type": "notice", "stream": "c#1", "kind": "audio_dropped", "message": "m"}


@pytest.mark.parametrize(
    "events",
    [
        piece(1, 0, 1, unanalysed_time=45),
        [piece(1, 0, 1)[0], SHED | {"time": later(0.25).isoformat()}, piece(1, 0, 1)[1]],
    ],
    ids=["now", "0.1.0"],
)
def test_time_that_was_not_analysed_shows_in_every_view(log, events):
    text = page(write_log(log, events))
    assert ("0:45 not analysed" in text, ">unknown" in text, "0&nbsp;s" in text) == (
        True,
        True,
        False,
    )
    assert cells(report_rows(log), "unanalysed_time", "outcome") == [("45.00", "unknown")]
    assert "0:45 not analysed" in run("tail", log, "--dashboard").stdout.splitlines()[2]


def test_the_lines_that_were_skipped_are_counted(log):
    events = call_events("c")
    odd = [
        events[1] | {"time": "0001-01-01T00:00:00Z"},
        events[0] | {"began": "9999-12-31T23:00:00Z"},
    ]
    write_log(log, [*events, *odd, *["oops"] * 7])
    assert "9 lines skipped" in page(log)


@pytest.mark.parametrize("newer", [call_events("c")[1] | {"v": 2}, {"v": 2, "type": "new"}])
def test_events_of_a_newer_version_are_refused(log, tmp_path, newer):
    write_log(log, [*call_events("c"), newer])
    assert "upgrade" in refusal("report", log, "-o", tmp_path / "day.html", run=run_here)
    assert not (tmp_path / "day.html").exists()
