import gzip
import io
import json
import os
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import psutil
import pytest
import soundfile

from streamemo.clips.bucket import ClipBucket
from streamemo.clips.names import new_name
from streamemo.readers.bookmark import Bookmark
from streamemo.readers.log import read_lines
from tests.console.sites import HOSTILE, Site
from tests.helpers import (
    ROOT,
    Process,
    certificate,
    dial,
    ffmpeg,
    free_port,
    listen,
    of_type,
    posix_only,
    program,
    refusal,
    report_rows,
    run,
    run_here,
    send_audio,
    wait_until,
    write_log,
)
from tests.logs import call_events

pytestmark = posix_only


def append(log, events):
    with log.open("a") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)


def recent_call(name, sounds="A!", **more):
    return call_events(name, sounds, datetime.now(UTC) - timedelta(seconds=20), **more)


def test_a_bookmark_follows_a_log_through_rotation_and_compression_but_not_erasure(tmp_path):
    saved = {}

    def unread(path):
        bookmark = Bookmark(saved)
        lines = [line for batch in read_lines(path, False, bookmark) for line in batch]
        saved.update({bookmark.place.source: bookmark.place} if bookmark.place else {})
        return b"".join(lines)

    log, packed = tmp_path / "log", tmp_path / "log.1.gz"
    log.write_bytes(b"a\nb\nhalf")
    assert unread(log).startswith(b"a\nb\n")
    log.write_bytes(b"a\nb\nhalf and half\n")
    assert [unread(log), unread(log)] == [b"half and half\n", b""]
    packed.write_bytes(gzip.compress(log.read_bytes() + b"c\n"))
    assert [unread(packed), unread(packed)] == [b"c\n", b""]
    log.write_bytes(erased := b"a\nhalf and half\nd\ne\n")
    assert unread(log) == erased


def test_verdicts_and_sessions_outlast_a_kill_and_a_rebuild(serve, store, tmp_path):
    log = write_log(tmp_path / "log", recent_call("first") + recent_call("live", "=", reason=None))
    flags = log, "--store", store, "--web", f":{free_port()}"
    site = serve(*flags)
    client = site.client("lead")
    assert "another console" in refusal("serve", log, "--store", store, "--web", ":0")
    client.send_form(client.open_cases()[0], action="wrong", revision=0, note="=1+1")
    site.process.kill()
    append(log, recent_call("second"))
    for more in ([], ["--rebuild"]):
        site = serve(*flags, *more)
        os.utime(log)
        wait_until(lambda: "<b>live</b>" in client.page("/"))
        rows = {
            row["call"]: (row["alerts"], row["judged_by"], row["notes"]) for row in client.rows()
        }
        assert rows == {
            "first": ("1", "lead", "'=1+1"),
            "live": ("0", "", ""),
            "second": ("1", "", ""),
        }
        site.process.stop()


def test_a_log_of_the_first_release_opens_whole(serve, store, tmp_path):
    log = shutil.copy(ROOT / "tests/views/log-0.1.0.jsonl", tmp_path)
    client, expected = serve(log, "--store", store).client("lead"), report_rows(log)
    assert [{key: row[key] for key in expected[0]} for row in client.rows()] == expected
    pages = [
        client.page(path)
        for path in set(re.findall(r'href="(/calls/\w+)', client.page("/history")))
    ]
    assert (len(pages), any("Alert at" in page for page in pages)) == (len(expected), True)
    assert "Was this alert right?" in client.page("/review")


def test_a_log_that_nobody_writes_does_not_look_calm(serve, store, tmp_path):
    log = write_log(tmp_path / "log", recent_call("live", "=", reason=None))
    client = serve(log, "--store", store).client("lead")
    assert "Watching 1 call" in client.page("/")
    os.utime(log, (0, time.time() - 60))
    floor = wait_until(lambda: "No monitor is heard" in (page := client.page("/")) and page)
    assert ("Watching" in floor, ">Lost<" in floor) == (False, True)
    wait_until(lambda: "1 not analysed in full" in client.page("/history"))
    append(log, recent_call("live", "==", reason=None)[-1:])
    wait_until(lambda: "Watching 1 call" in client.page("/"))
    assert "in progress" in client.page("/history")
    assert "No call has ever had team nosuch" in client.page("/?team=nosuch")
    failure = {"kind": "source_error", "message": "m", "time": datetime.now(UTC).isoformat()}
    append(log, [{"type": "notice"} | failure])
    wait_until(lambda: "feeds has failed" in client.page("/"))


def test_one_dead_monitor_of_two_is_told_and_damaged_logs_stop_nothing(serve, store, tmp_path):
    logs = [write_log(tmp_path / n, recent_call(n, "=", reason=None)) for n in ("alive", "dead")]
    (site := serve(*logs, "--store", store)).client("lead")
    site.process.stop()
    logs[0].write_bytes(logs[0].read_bytes() + b'{"type":"utter\n')
    (tmp_path / "alive.1.gz").write_bytes(gzip.compress(logs[0].read_bytes())[:-20])
    os.utime(logs[0], (0, time.time() + 99))
    os.utime(logs[1], (0, time.time() - 60))
    client = serve(*logs, tmp_path / "alive.1.gz", "--store", store).client("lead")
    append(logs[0], recent_call("alive", "==", reason=None)[-1:])
    states = r'class="row (\w+)" data-key'
    wait_until(lambda: re.findall(states, client.page("/")) == ["lost", "listening"])
    assert re.findall(r"nothing has come from \S+/(\w+)", client.page("/")) == ["dead", "dead"]


def test_an_erased_call_leaves_the_floor(serve, store, tmp_path):
    log = write_log(tmp_path / "log", recent_call("secret", "=", reason=None))
    client = serve(log, "--store", store).client("lead")
    assert "secret" in client.page("/")
    run_here("erase", log, "--store", store, "--call", "secret")
    wait_until(lambda: "secret" not in client.page("/"))


def test_an_idle_monitor_shows_through_its_log_that_it_is_alive(listener, tmp_path):
    listener("rtp://:0", "--log", log := tmp_path / "log", "--workers", 0)
    os.utime(log, (0, 0))
    wait_until(lambda: log.stat().st_mtime)


def test_a_recording_is_played_only_if_it_is_the_one_that_was_analysed(
    serve, store, call, tmp_path
):
    ffmpeg("-i", call, "-c:a", "adpcm_ima_wav", recording := tmp_path / "a #1.wav")  # no browser's
    listen(recording, "--log", tmp_path / "log", "--recording-url", "https://example.com/{file}")
    client = serve(tmp_path / "log", "--store", store).client("lead")
    page = re.search(r'href="(/calls/\w+)', client.page("/history"))[1]
    with soundfile.SoundFile(io.BytesIO(client.get(f"{page}/recording").content)) as sound:
        assert (sound.subtype, sound.samplerate) == ("PCM_16", 8000)
        original = soundfile.read(call)[0]
        assert np.corrcoef(sound.read(len(original)), original)[0, 1] > 0.95
    assert "lead listened to the recording" in client.page(page)
    recording.write_text("something private")
    assert client.get(f"{page}/recording").status_code == 404
    assert 'href="https://example.com/a%20%231.wav"' in client.page(page)


def test_erase_reaches_a_running_console_and_the_clips(serve, store, tmp_path):
    (clips := tmp_path / "clips").mkdir()
    events, names = [], {"gone": new_name(999), "kept": new_name(999)}
    for customer, clip in names.items():
        events += recent_call(f"call-{customer}", tags={"customer": f"customer-{customer}"})
        events[-2] |= {"clip": clip, "clip_start": 0}
        (clips / clip).write_bytes(b"sound")
    log = write_log(tmp_path / "log", events)
    client = serve(log, "--store", store, "--clips", clips).client("lead")
    for case in client.open_cases():
        customer = (
            "gone"
            if "-gone" in client.page(f"/review?again={case[7:]}").split("<main")[1]
            else "kept"
        )
        client.get(f"{case}/clip")
        client.send_form(case, action="right", revision=0, note=f"note-{customer}")
    erase = "erase", log, "--tag", "customer=customer-gone"
    assert names["gone"] in run_here(*erase, "--dry-run").stdout
    run_here(*erase, "--clips", clips, "--store", store, "--dry-run")
    assert (len(client.rows()), len(os.listdir(clips))) == (2, 2)
    said = run_here(*erase, "--clips", clips, "--store", store).stdout
    assert ("1 call erased" in said, "1 clip erased" in said) == (True, True)
    append(log, recent_call("later"))
    wait_until(lambda: [row["call"] for row in client.rows()] == ["call-kept", "later"])
    assert (os.listdir(clips), "an erased call" in client.page("/activity")) == (
        [names["kept"]],
        True,
    )
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("console.db*"))
    assert (b"-gone" in stored, b"note-kept" in stored) == (False, True)

    run_here("erase", "--store", store, "--clips", clips, "--call", "call-kept")
    assert ([row["call"] for row in client.rows()], os.listdir(clips)) == (["later"], [])


def test_a_clip_that_has_expired_is_deleted_with_no_monitor_running(serve, store, tmp_path):
    for name in (new_name(-1), fresh := new_name(999)):
        (tmp_path / name).touch()
    serve(write_log(tmp_path / "log", []), "--store", store, "--clips", tmp_path)
    wait_until(lambda: [path.name for path in tmp_path.glob("*.wav")] == [fresh])


def test_a_fleets_clips_travel_through_nats_and_a_lost_node_is_shown(
    broker, listener, serve, store, speech, tmp_path
):
    broker.start()
    flags = "--publish", broker.url, "--workers", 0, "--clips"
    nodes = [listener("audiosocket://:0", *flags, tmp_path / n, "--node", n) for n in "ab"]
    arguments = broker.url, "--store", store, "--web", f":{free_port()}"
    site = serve(*arguments)
    client = site.client("lead")
    with dial(nodes[0].port, 1) as connection:
        send_audio(connection, speech)
        (case,), (alert,) = wait_until(client.open_cases), nodes[0].wait_for("alert")
        clip = tmp_path / "a" / alert["clip"]
        wait_until(
            lambda: clip.exists() and client.get(f"{case}/clip").content == clip.read_bytes()
        )
        site.process.stop()
        nodes[0].kill()  # while the console is away, so it never misses a heartbeat
        serve(*arguments)
        floor = wait_until(lambda: "Node a is lost" in (page := client.page("/")) and page)
    assert (">Lost<" in floor, len(client.rows())) == (True, 1)
    run_here("erase", "--store", store, "--clips", broker.url, "--call", alert["call"])
    assert ClipBucket(broker.url).read(alert["clip"]) is None


@pytest.mark.parametrize("has_log", [True, False])
def test_monitoring_outlasts_its_console_and_a_stalled_browser(
    listener, store, speech, tmp_path, has_log
):
    flags = ["--log", tmp_path / "log"] * has_log
    monitor = listener("audiosocket://:0", "--web", ":0", "--store", store, "--workers", 0, *flags)
    client = Site(monitor).client("lead")
    children = psutil.Process(monitor.process.pid).children()
    (console,) = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
    console.kill()
    Site(monitor)
    cookie = "; ".join(map("=".join, client.cookies.items()))
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as stalled:
        request = f"GET /history HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie}\r\n\r\n"
        stalled.sendall(request.encode() * 500)
        with dial(monitor.port, 1) as connection:
            send_audio(connection, speech)
            assert next(m for m in client.messages() if m["waiting"])["alerts"]
        children = psutil.Process(monitor.process.pid).children()
        monitor.stop(signal.SIGINT)
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))


def test_a_batch_is_indexed_whole_before_its_console_closes(serve, store, call, tmp_path):
    done = run("listen", call, "--model", "classic", "--web", ":0", "--store", store)
    assert (done.returncode, "the console has closed" in done.stderr) == (0, True)
    client = serve(write_log(tmp_path / "empty", []), "--store", store).client("lead")
    assert [(row["alerts"], row["analysed"]) for row in client.rows()] == [("1", "fully")]


def test_odd_searches_get_an_answer_and_outside_text_stays_text(serve, store, tmp_path):
    tags = {"team": HOSTILE, HOSTILE: "v", "queue": "a&b=c #?"}
    log = write_log(tmp_path / "log", recent_call(HOSTILE, tags=tags, reason=None, node=HOSTILE))
    client = serve(log, "--store", store).client("lead")
    client.send_form(case := client.open_cases()[0], action="wrong", revision=0, note=HOSTILE)
    call = f"/calls/{case[7:].partition('-')[0]}"
    for path in ("/", "/alerts", f"/review?again={case[7:]}", "/history", "/activity", call):
        page = client.page(path)
        assert ("&lt;img" in page, "<img" in page) == (True, False), path
    link = re.search(r'href="(/history\?[^"]*queue=[^"]*)"', client.page("/history"))[1]
    assert "Calls, newest first" in client.page(link.replace("&amp;", "&"))
    for query, status in [
        ("from=2026-13-01", 400),
        ("to=0001-01-01", 400),
        ("verdict=maybe", 400),
        ("q=team=", 400),
        ("page=nan&q=%27%22%00,,", 200),
        ("page=99999999999&from=9999-12-31", 200),
    ]:
        assert client.get(f"/history?{query}").status_code == status, query


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing", "missing"), (__file__, "not an event log"), ("/", "directory")],
)
def test_a_mistaken_log_ends_the_command(store, name, message):
    done = run("serve", name, "--store", store, "--web", ":0")
    assert (done.returncode, message in done.stderr) == (1, True)


def test_the_documented_unit_serves_the_console(store, tmp_path):
    unit = re.search(r"```ini\n(.*?)```", (ROOT / "docs/operations.md").read_text("utf-8"), re.S)[1]
    assert ":9100" not in unit
    command = shutil.which("streamemo", path=os.path.dirname(sys.executable))
    (tmp_path / "streamemo.service").write_text(
        unit.replace("/opt/streamemo/bin/streamemo", command)
    )
    check = [program("systemd-analyze"), "verify", "--man=no", tmp_path / "streamemo.service"]
    assert "streamemo" not in subprocess.run(check, capture_output=True, text=True).stderr

    cert, _ = certificate(tmp_path)
    line = re.search(r"ExecStart=\S+(.*)", unit.replace("\\\n", ""))[1]
    line = re.sub(r"/(var/l\w+|etc)/streamemo", str(tmp_path), line)
    line = re.sub(r"(0\.0\.0\.0)?:\d{4}(-\d+)?", f":{(port := free_port())}", line)
    line = line.replace(f"--metrics :{port}", "--metrics :0").replace(
        "calls.example.com", "127.0.0.1"
    )
    monitor = Process(*shlex.split(line), "--model", "classic", "--workers", 0)
    try:
        client = Site(monitor).client("lead", verify=ssl.create_default_context(cafile=cert))
        assert "Watching 0 calls" in client.page("/")
        assert of_type(monitor.stop(), "notice") == []
    finally:
        monitor.kill()


def test_an_administrator_is_told_when_there_are_verdicts_enough(serve, store, tmp_path):
    events = []
    for n in range(40):
        events += recent_call(f"call{n}", tags={"team": "red"})
        events[-2] |= {"clip": new_name(999), "rule_name": "billing", "severity": "high"}
    site = serve(write_log(tmp_path / "log", events), "--store", store)
    lead, red = site.client("lead"), site.client("red")
    page = lead.page("/review")
    assert ("0 of 30 alerts" in page, "streamemo tune" in page) == (True, False)
    assert ("high Alert" in page, "rule billing, high severity" in page) == (True, True)
    for n, case in enumerate(lead.open_cases()):
        lead.send_form(case, action=("right", "wrong")[n % 2], revision=0)
    assert f"streamemo tune --store {store} --rule billing -o" in lead.page("/review")
    assert f"streamemo train --from m --store {store} -o" in lead.page("/review")
    assert "Teach the monitor" not in red.page("/review")
