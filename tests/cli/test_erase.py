import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest

from streamemo import Notice
from streamemo.sinks.log import LogSink
from tests.helpers import (
    COMMAND,
    Process,
    linux_only,
    of_type,
    parse,
    posix_only,
    raw,
    refusal,
    run,
    run_here,
    wait_until,
    write_log,
)
from tests.logs import call_events

GONE = call_events("gone", "=A!", tags={"customer": "C-1"})
KEPT = call_events("gone-not", "==", tags={"customer": "C-12"})


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.jsonl", GONE + KEPT)


def notice(message, **fields):
    return {"type": "notice", "kind": "source_error", "message": message} | fields


def days_ago(n_days):
    return datetime.now(UTC) - timedelta(days=n_days)


@posix_only
@pytest.mark.parametrize("flags", ["--call gone", "--tag Customer=c-1"])
def test_all_of_a_call_goes_from_every_log_and_the_rest_stays_as_it_was(log, tmp_path, flags):
    agent = call_events("gone", "", role="agent", stream="other side")
    posted = notice("alert r-1 for gone#1 was not confirmed: no", time=GONE[0]["time"])
    rotated = write_log(tmp_path / "log.jsonl.1.gz", [GONE[0], agent[0], KEPT[0], GONE[1]])
    rotated.write_bytes(gzip.compress(rotated.read_bytes()))
    write_log(log, [*GONE[2:], *KEPT[1:], agent[1], posted, {"type": "later"}])
    log.write_text(log.read_text() + json.dumps(GONE[-1])[:110] + "\n")
    log.chmod(0o640)
    (link := tmp_path / "link").symlink_to(log)

    before = log.read_bytes()
    assert (
        "Would erase 1 call" in run_here("erase", link, rotated, *flags.split(), "--dry-run").stdout
    )
    assert log.read_bytes() == before
    said = run_here("erase", link, rotated, *flags.split()).stdout
    assert parse(gzip.decompress(rotated.read_bytes()).decode()) == KEPT[:1]
    assert parse(log.read_text()) == [*KEPT[1:], {"type": "later"}]
    assert (log.stat().st_mode & 0o777, link.is_symlink(), len(os.listdir(tmp_path))) == (
        0o640,
        True,
        3,
    )
    for fact in ("Erased 1 call", "gone\n", "3 of 4 lines", "6 of 10 lines", "NATS"):
        assert fact in said
    assert "Nothing matched" in run_here("erase", log, rotated, *flags.split()).stdout


def test_a_customers_recordings_go_with_their_failures_and_untagged_analyses(call, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    for name in ("C1_a", "C2_a"):
        shutil.copy(call, folder / f"{name}.wav")
    (folder / "C1_b.wav").write_text("not audio")
    listen = "listen", folder, "--model", "classic", "--log", (log := tmp_path / "log")
    run(*listen)
    run(*listen, "--name-pattern", "{customer}_{}")
    run_here("erase", log, "--tag", "customer=C1")
    assert ("C1_" in log.read_text(), len(of_type(parse(log.read_text()), "stream_end"))) == (
        False,
        2,
    )


def test_age_goes_by_when_a_call_was_made_and_cuts_no_call_in_two(log):
    old = call_events("old", time=days_ago(31))
    old += call_events("recorded", time=days_ago(0), start={"began": days_ago(40).isoformat()})
    old += [notice("old", time=days_ago(30.5).isoformat())]
    spanning = call_events("spanning", "=" * 30, days_ago(30) - timedelta(seconds=30))
    kept = [
        *spanning,
        *call_events("new", time=days_ago(29)),
        notice("new", time=days_ago(1).isoformat()),
    ]
    endless = call_events("microphone", "==", days_ago(90), reason=None)
    endless[2]["time"] = days_ago(1).isoformat()
    write_log(log, endless + old + kept)
    assert "Erased 2 calls" in run_here("erase", log, "--older-than", "30d").stdout
    assert parse(log.read_text()) == [endless[0], endless[2], *kept]


def test_it_tells_of_what_may_be_left(log):
    write_log(log, GONE[:-1])
    shutil.copy(log, f"{log}.1")
    said = run_here("erase", log, "--call", "gone").stdout
    assert ("had not ended" in said, f"may hold more: {log}.1" in said) == (True, True)
    write_log(log, call_events("a", tags={"customer": "+44"}) + call_events("bad_+44.wav"))
    assert "they have customer" in run_here("erase", log, "--tag", "custmer=+44").stdout
    said = run_here("erase", log, "--tag", "customer='+44").stdout
    assert ("Erased 1 call" in said, "should go:\n  bad_+44.wav" in said) == (True, True)


@posix_only
def test_no_event_is_lost_or_followed_twice_while_monitors_write(log):
    write_log(log, [e for n in range(2000) for e in call_events(f"c{n % 4}", stream=f"s{n}")])
    tail = Process("tail", log, "-f")
    tail.wait_for("stream_end", 2000)
    sink, done, n_written = LogSink(log, pytest.fail), threading.Event(), 0

    def write():
        nonlocal n_written
        while not done.wait(0.0005):
            sink.write([Notice(kind="k", message=str(n_written))])
            n_written += 1

    (writer := threading.Thread(target=write)).start()
    # This process writes too, so the command must see that a monitor does.
    monitor = Process("listen", "rtp://:0", "--model", "classic", "--log", log)
    assert "listening" in monitor.messages.get(timeout=40)
    erasures = [run("erase", log, "--call", f"c{n}") for n in range(3)]
    done.set()
    writer.join()
    sink.close()
    monitor.kill()
    assert [erasure.returncode for erasure in erasures] == [0] * 3
    events, numbers = parse(log.read_text()), list(map(str, range(n_written)))
    assert [e["message"] for e in of_type(events, "notice")] == numbers
    assert {e["call"] for e in events if "call" in e} == {"c3"}
    tail.wait_for("notice", message=numbers[-1])
    assert [e["message"] for e in of_type(tail.stop(), "notice")] == numbers
    assert len(of_type(tail.events, "stream_end")) == 2000


@linux_only
def test_a_monitor_whose_output_the_shell_sends_to_the_log_goes_on_in_the_new_file(log, speech):
    with log.open("ab") as file:
        command = [*COMMAND, "listen", "--model", "classic", "--format", "mulaw"]
        monitor = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, bufsize=0)
    monitor.stdin.write(raw(speech[:8000], "ULAW"))
    wait_until(lambda: "stdin" in log.read_text())
    log = log.rename(log.with_suffix(".1"))
    assert run("erase", log, "--call", "gone").returncode == 0
    monitor.communicate(timeout=40)
    assert [e["stream"] for e in of_type(parse(log.read_text()), "stream_end")] == [
        "gone-not#1",
        "stdin",
    ]


@linux_only
def test_another_programs_log_is_left_alone_while_it_writes(log, listener):
    monitor = listener("rtp://:0", "--log", log)
    with log.open("a") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file):
        assert "cat is writing to" in refusal("erase", log, "--call", "gone")
    monitor.stop()
    assert parse(log.read_text()) == GONE + KEPT


@posix_only
@pytest.mark.parametrize("step", ["os.fsync", "os.replace"])
@pytest.mark.parametrize("n_before", [0, 1])
def test_killed_at_any_step_it_loses_nothing_and_a_second_try_finishes(log, step, n_before):
    rotated = write_log(log.with_suffix(".1"), [GONE[0], KEPT[0]])
    write_log(log, GONE[1:3] + KEPT[1:])
    script = (
        f"import os; from streamemo.cli import main; steps = [{step}] * {n_before}\n"
        f"{step} = lambda *a: steps.pop()(*a) if steps else os.kill(os.getpid(), 9); main()"
    )
    arguments = ["erase", log, rotated, "--tag", "customer=C-1"]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -9
    assert [e for e in parse(rotated.read_text() + log.read_text()) if e not in GONE] == KEPT
    run_here(*arguments)
    assert (parse(rotated.read_text() + log.read_text()), len(os.listdir(log.parent))) == (KEPT, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "say what to erase"),
        ("--call gone --older-than 1d", "one of"),
        ("--older-than 30", "such as"),
        ("nats://u:pw@host:4222 --call gone", "nats://host:4222: it is not a file"),
        ("notes.txt --call gone", "not an event log"),
    ],
)
def test_mistakes_change_nothing(log, monkeypatch, arguments, cause):
    monkeypatch.chdir(log.parent)
    log.with_name("notes.txt").write_text('call: "gone"\n')
    assert cause in refusal("erase", log, *arguments.split(), run=run_here)
    assert parse(log.read_text()) == GONE + KEPT
