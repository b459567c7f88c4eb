import os
import signal
import subprocess

import pytest

from tests.helpers import (
    COMMAND,
    linux_only,
    of_type,
    parse,
    posix_only,
    raw,
    refusal,
    rtp_stream,
    run,
    wait_until,
)

CLASSIC = ("listen", "--model", "classic")
EARLIER = '{"type":"notice","v":1,"kind":"earlier","message":"m"}\n' * 400


def limited_to(n_bytes):
    """Options for a process that can write no larger file. It must not cache half a module."""
    import resource

    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes)),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


@posix_only
def test_a_log_is_private_silent_and_appended_to_after_a_crash(call, tmp_path):
    log = tmp_path / "events.jsonl"
    done = run(*CLASSIC, call, "--log", log)
    assert (done.stdout, done.stderr, log.stat().st_mode & 0o077) == ("", "", 0)
    n_lines = len(log.read_text().splitlines())
    log.write_text(log.read_text() + '{"type":"utter')
    run(*CLASSIC, call, "--log", log)
    assert len(parse(run("tail", log).stdout)) == 2 * n_lines


def test_a_recording_named_as_the_log_is_left_alone(call):
    before = call.read_bytes()
    assert "other than events" in refusal(*CLASSIC, "--log", call)
    assert call.read_bytes() == before


@linux_only
def test_a_full_disk_is_an_error_and_leaves_whole_lines(call, tmp_path):
    assert "No space left" in refusal(*CLASSIC, call, "--log", "/dev/full")
    command = [*COMMAND, *CLASSIC, call, "--log", tmp_path / "log"]
    done = subprocess.run(command, capture_output=True, **limited_to(1500))
    assert done.returncode == 1
    assert len(parse((tmp_path / "log").read_text())) >= 2


@posix_only
def test_a_closed_pipe_ends_it_quietly(call):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *CLASSIC, call], stdout=writing, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


@linux_only
@pytest.mark.parametrize("room", [-9000, 0, 10, 900])
def test_a_failed_write_never_takes_earlier_events(call, tmp_path, room):
    (log := tmp_path / "log").write_text(EARLIER)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)  # as the shell's >> opens it
    limit = limited_to(len(EARLIER) + room)
    assert subprocess.run([*COMMAND, *CLASSIC, call], stdout=output, **limit).returncode
    assert log.read_text().startswith(EARLIER)
    assert (len(parse(log.read_text())) > 400) == (room == 900)


@linux_only
def test_a_monitor_that_fails_leaves_the_events_of_another(call, speech, tmp_path):
    command = [*COMMAND, *CLASSIC, "--format", "mulaw", "--log", log := tmp_path / "log"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, **limited_to(2000)) as failing:
        failing.stdin.write(raw(speech[:800], "ULAW"))
        failing.stdin.flush()
        wait_until(lambda: log.exists() and log.read_text())
        run(*CLASSIC, call, "--log", log)
        both = log.read_text()
    assert (failing.returncode, log.read_text()) == (1, both)
    assert len(of_type(parse(both), "stream_start")) == 2


@linux_only
def test_standard_output_starts_on_a_new_line_after_a_crash(call, tmp_path):
    (log := tmp_path / "log").write_text(EARLIER + '{"type":"utter')
    subprocess.run([*COMMAND, *CLASSIC, call], stdout=os.open(log, os.O_WRONLY | os.O_APPEND))
    assert parse(run("tail", log).stdout)[400]["type"] == "stream_start"


@posix_only
def test_a_live_monitor_fails_when_its_reader_has_gone(call):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, *CLASSIC, call, "rtp://:0", "--workers", "0"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, b"monitoring has stopped" in done.stderr) == (1, True)


@posix_only
def test_sighup_reopens_the_log_and_monitoring_goes_on(listener, speech, tmp_path):
    server = listener("rtp://:0", "--log", log := tmp_path / "log", "--workers", 1)
    log.rename(tmp_path / "log.1")
    server.process.send_signal(signal.SIGHUP)
    wait_until(log.exists)
    server.send(rtp_stream(raw(speech, "ULAW")))
    wait_until(lambda: "utterance" in log.read_text())
    server.stop()


@linux_only
def test_a_monitor_ends_with_its_terminal(tmp_path):
    ours, theirs = os.openpty()
    command = [*COMMAND, *CLASSIC, "rtp://:0", "--workers", "0", "--no-log"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, stdin=theirs, **pipes) as monitor:
        monitor.stderr.readline()
        os.close(ours)
        monitor.send_signal(signal.SIGHUP)
        assert b"terminal has closed" in monitor.stderr.read()
    assert monitor.returncode == 1
