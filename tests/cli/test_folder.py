import json
import os
import re
import shlex
import shutil
import time
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamemo.calls.call_table import CallTable
from streamemo.calls.finished_files import FinishedFiles
from streamemo.events import File, parse_event
from tests.helpers import (
    COMMAND,
    RATE,
    Process,
    analyse,
    linux_only,
    listen,
    of_type,
    parse,
    refusal,
    report_rows,
    roles_of,
    run,
    run_here,
    wait_until,
    write_log,
)
from tests.sources.test_capture import flow, write

PATTERN = ("--name-pattern", "{began:%Y%m%d-%H%M%S}_{agent}")
YESTERDAY = datetime.now().replace(hour=9, minute=0, second=0, microsecond=0) - timedelta(days=1)


def batch(folder, log, *flags, **options):
    return run("listen", folder, "--model", "classic", "--log", log, *flags, **options)


@pytest.fixture
def folder(tmp_path, speech):
    """Six recordings of yesterday's, each in another format."""
    (inner := tmp_path / "calls" / "inner").mkdir(parents=True)
    for number, suffix in enumerate([".wav", ".FLAC", ".ogg", ".mp3", ".ulaw", ""]):
        path = (inner.parent, inner)[
            number % 2
        ] / f"{YESTERDAY:%Y%m%d-%H%M}0{number}_{number}{suffix}"
        options = {".ulaw": {"format": "RAW", "subtype": "ULAW"}, "": {"format": "WAV"}}
        soundfile.write(path, speech[: 4 * RATE], RATE, **options.get(suffix, {}))
    return inner.parent


@linux_only
def test_a_folder_becomes_a_row_for_each_call_and_its_failures_are_listed(folder, tmp_path, speech):
    (folder / "notes.txt").write_text("not audio")
    (folder / "._shadow.wav").write_text("not audio")
    (folder / "inner" / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.wav")
    (folder / f"{YESTERDAY:%Y%m%d}-100000_junk.wav").write_text("not audio")
    soundfile.write(cut := folder / f"{YESTERDAY:%Y%m%d}-110000_cut.flac", speech, RATE)
    cut.write_bytes(cut.read_bytes()[:30_000])
    done = batch(folder, log := tmp_path / "log", *PATTERN)
    told, listed = done.stderr.split("2 could not be analysed in full:")
    assert (done.returncode, "notes.txt" in done.stderr, "junk" in told) == (1, False, False)

    rows = report_rows(log, "--day", "yesterday")
    assert [row["agent"] for row in rows] == [*"012345", "cut"]
    assert [row["analysed"] for row in rows] == ["fully"] * 6 + ["partly"]
    assert datetime.fromisoformat(rows[0]["began"]) == YESTERDAY.astimezone()
    run_here("report", log, "-o", tmp_path / "day.html")
    in_page = (tmp_path / "day.html").read_text("utf-8").split("2 recordings could not")[1]
    for text in (listed, in_page.partition("</ul>")[0]):
        assert ("_junk.wav: unknown format" in text, "_cut.flac: " in text) == (True, True)


def test_a_call_is_dated_by_its_list_or_its_name_or_else_its_file(call, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    for name in ("20200101-000000_listed", "20210101-000000_named", "q-20220101-000000", "plain"):
        os.utime(shutil.copy(call, folder / f"{name}.wav"), (0, 1_690_000_000))
    (listed := tmp_path / "list.csv").write_text(
        "File;Date;Agent\n20200101-000000_listed;2019-05-05;x"
    )
    done = batch(folder, log := tmp_path / "log", *PATTERN, "--call-list", listed)
    assert [(row["began"][:4], row["agent"]) for row in report_rows(log)] == [
        ("2019", "x"),
        ("2021", "named"),
        ("2022", ""),
        ("2023", ""),
    ]
    for fact in (
        "1 recording dated by",
        "no row for it",
        "does not fit --name-pattern (and 1 more",
    ):
        assert fact in done.stderr
    listed.write_text("File;Date\n20200101-000000_listed;2019-05-05\nplain;2023-07-22")
    batch(folder, log, "--call-list", listed, env={"TZ": "UTC"})
    assert datetime.fromisoformat(report_rows(log)[3]["began"]).timestamp() == 1_690_000_000


def test_a_role_in_a_name_keeps_the_agent_from_being_analysed(call, tmp_path):
    for name in ("7-agent", "7-caller", "7-in", "other"):
        shutil.copy(call, tmp_path / f"{name}.wav")
    done = batch(tmp_path, "-", "--name-pattern", "{call}-{role}")
    events = parse(done.stdout)
    assert roles_of(events) == [("agent", False), ("caller", True)]
    assert [notice["kind"] for notice in of_type(events, "notice")] == ["source_error"] * 2
    assert [row["analysed"] for row in report_rows(write_log(tmp_path / "log", events))] == [
        "fully"
    ]


@linux_only
def test_killed_and_resumed_it_gives_the_same_rows(folder, tmp_path, speech):
    stereo = np.column_stack([np.tile(speech, 10), np.tile(speech[::-1], 10)])
    for number in range(4):
        soundfile.write(folder / f"long{number}.wav", stereo, RATE)
    batch(folder, whole := tmp_path / "whole")
    log = tmp_path / "log"
    monitor = Process("listen", folder, "--model", "classic", "--log", log, "--resume")
    while not (log.exists() and b"long1" in log.read_bytes()):
        time.sleep(0.002)
    monitor.kill()
    assert report_rows(log) != report_rows(whole)
    assert batch(folder.name, log, "--resume", cwd=tmp_path).returncode == 0
    rows, expected = ([row | {"call": ""} for row in report_rows(each)] for each in (log, whole))
    assert sorted(map(str, rows)) == sorted(map(str, expected))
    before = log.read_bytes()
    assert "10 already in the log" in batch(folder, log, "--resume").stderr
    assert log.read_bytes() == before


@pytest.fixture(scope="module")
def capture_events(classic, speech, tmp_path_factory):
    """Of one file whose first flow has ended before its second begins."""
    packets = flow(speech[:24_000], payload_type=0) + flow(
        speech[:24_000], start_s=99, ssrc=2, payload_type=0
    )
    packets.append((300, packets[0][1][:30]))
    events = analyse(classic, write(tmp_path_factory.mktemp("capture") / "a.pcap", packets))
    assert [e["reason"] for e in of_type(events, "stream_end")] == ["idle", "idle"]
    return [parse_event(json.dumps(event)) for event in events]


@given(st.lists(st.integers(0, 12), min_size=1, max_size=3))
def test_wherever_runs_stop_a_file_is_finished_only_when_it_is_whole(capture_events, stops):
    table, file = CallTable(), capture_events[0].file
    n_needed = max(n for n, event in enumerate(capture_events, 1) if event.type == "stream_end")
    for stop in stops:
        for event in capture_events[:stop]:
            table.add(event)
        if is_finished := File(file.url, file.digest) in FinishedFiles(table):
            break
    assert is_finished == (stop >= n_needed)
    assert len(table.calls()) == 2 if is_finished else len(table.calls()) <= 2


def test_a_new_recording_under_an_old_name_is_another_call_and_a_mended_one_is_no_failure(
    call, speech, tmp_path
):
    (folder := tmp_path / "calls").mkdir()
    os.utime(shutil.copy(call, folder / "a.wav"), (0, 1_690_000_000))
    (folder / "b.wav").write_text("not audio")
    log = tmp_path / "log"
    assert batch(folder, log, "--resume").returncode == 1
    for name in "ab":
        soundfile.write(folder / f"{name}.wav", speech[:RATE], RATE)
    for flags in (["--resume"], []):
        assert batch(folder, log, *flags).returncode == 0
        done = run_here("report", log, "-o", tmp_path / "r.csv")
        assert done.stderr == f"streamemo: wrote {tmp_path / 'r.csv'}, with 3 calls\n"


def test_resume_knows_a_moved_recording_and_redoes_one_that_was_not_analysed(folder, tmp_path):
    batch(folder, log := tmp_path / "log", "--roles", "agent")
    assert "read 6 recordings" in batch(folder, log, "--resume").stderr
    assert "6 already" in batch(folder.rename(tmp_path / "archive"), log, "--resume").stderr
    assert [row["analysed"] for row in report_rows(log)] == ["fully"] * 6


def test_resume_goes_on_from_a_log_of_the_first_release(call, tmp_path):
    new = ("file", "began", "alert_emotions", "file_streams")
    events = [{k: v for k, v in event.items() if k not in new} for event in listen(call)]
    log = write_log(tmp_path / "log", events)
    assert "1 already in the log" in batch(call, log, "--resume").stderr


def test_mistakes(tmp_path):
    assert "no recordings" in refusal("listen", tmp_path, "--model", "classic")
    assert "--log FILE" in refusal("listen", tmp_path, "--resume")


@linux_only
def test_a_terminal_shows_a_bar_with_the_time_left(tmux, folder, tmp_path):
    (folder / "z.ulaw").write_bytes(b"")
    os.truncate(folder / "z.ulaw", 1 << 30)  # it takes far longer than the others
    command = shlex.join([*COMMAND, "listen", str(folder), "--model", "classic"])
    tmux(
        "new-session",
        "-d",
        "-x",
        "80",
        "-y",
        "24",
        "-c",
        tmp_path,
        f"trap : INT; {command}; sleep 60",
    )
    wait_until(lambda: re.search(r"% 6 of 7, [\d:]+ left", tmux("capture-pane", "-p")))
    tmux("send-keys", "C-c")
    wait_until(lambda: "1 to do; add --resume" in tmux("capture-pane", "-p"))
