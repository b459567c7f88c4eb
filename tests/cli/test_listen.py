import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

from tests.helpers import (
    COMMAND,
    DEMO,
    RATE,
    analyse,
    ffmpeg,
    heard,
    linux_only,
    listen,
    of_type,
    parse,
    posix_only,
    program,
    raw,
    refusal,
    run,
)

CLASSIC = ("listen", "--model", "classic")


@pytest.fixture(scope="module")
def expected(call):
    return heard(listen(call))


def test_the_demo_says_that_it_is_synthetic_and_raises_one_alert(default):
    done = run("demo")
    events = parse(done.stdout)
    assert "synthetic" in done.stderr
    assert {"neutral", "anger"} <= {u["emotion"] for u in of_type(events, "utterance")}
    assert len(of_type(events, "alert")) == 1


@pytest.mark.parametrize(
    "writer",
    [
        "ffmpeg -v error -nostdin -i {} -f wav -",
        "ffmpeg -v error -nostdin -i {} -c:a pcm_f32le -f wav -",
        "sox -V0 --ignore-length {} -t wav -",
        "gst-launch-1.0 -q filesrc location={} ! wavparse ! wavenc ! fdsink",
    ],
)
def test_wav_streams_as_real_tools_write_them(call, expected, writer):
    name, *arguments = (word.format(call) for word in writer.split())
    stream = subprocess.run([program(name), *arguments], capture_output=True).stdout
    assert heard(listen(stdin=stream)) == expected


@pytest.mark.parametrize(
    ("flags", "encoding"),
    [
        ("s16le --rate 8000", ("PCM_16",)),
        ("s16be --rate 8000", ("PCM_16", "BIG")),
        ("mulaw", ("ULAW",)),
    ],
)
def test_raw_audio(speech, expected, flags, encoding):
    assert heard(listen("-", "--format", *flags.split(), stdin=raw(speech, *encoding))) == expected


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_events_come_while_the_pipe_is_open_and_a_signal_finishes_the_stream(
    listener, speech, number
):
    monitor = listener("-", "--format", "mulaw")
    monitor.process.stdin.write(raw(speech[:52000], "ULAW"))
    monitor.process.stdin.flush()
    monitor.wait_for("utterance")
    *_, last, end = monitor.stop(number)
    assert last["end"] == pytest.approx(6.5, abs=0.1)
    assert (end["duration"], end["reason"]) == (6.5, "shutdown")


def test_a_raw_file_is_read_as_stated_and_never_guessed(speech, expected, tmp_path):
    (path := tmp_path / "call.raw").write_bytes(raw(speech, "ULAW"))
    assert heard(listen(path, "--format", "mulaw")) == expected
    assert "--format" in refusal(*CLASSIC, path)


def test_format_is_only_for_files_that_do_not_state_theirs(call, speech, tmp_path):
    (tmp_path / "a.raw").write_bytes(raw(speech, "ULAW"))
    (tmp_path / "b.sln").write_bytes(raw(speech))
    (tmp_path / "c").write_bytes(ffmpeg("-i", call, "-id3v2_version", 0, "-f", "mp3", "-"))
    ffmpeg("-i", call, tmp_path / "d.m4a")
    ends = of_type(listen(*tmp_path.iterdir(), call, "--format", "mulaw"), "stream_end")
    assert [end["duration"] for end in ends] == pytest.approx([len(speech) / RATE] * 5, abs=0.3)
    alone = listen(tmp_path / "b.sln", "--format", "s16le", "--rate", 16000)
    assert alone[0]["sample_rate"] == 16000
    stereo = listen(tmp_path / "b.sln", call, "--format", "s16le", "--channels", 2)
    assert stereo[0]["source"].endswith("b.sln")
    assert of_type(stereo, "stream_end")[0]["duration"] == len(speech) / RATE / 2


def test_audio_piped_before_something_unreadable_is_kept(call):
    done = run(
        *CLASSIC,
        stdin=call.read_bytes()[:40]
        + (32000).to_bytes(4, "little")
        + call.read_bytes()[44:32044]
        + DEMO.read_bytes()[:999],
    )
    assert (done.returncode, "damaged" in done.stderr) == (1, True)
    assert of_type(parse(done.stdout), "stream_end")[0]["duration"] == 2


def test_a_file_at_another_rate(speech, expected, tmp_path):
    soundfile.write(tmp_path / "a.flac", soxr.resample(speech, RATE, 44100), 44100)
    assert [u[1] for u in heard(listen(tmp_path / "a.flac"))] == pytest.approx(
        [u[1] for u in expected], abs=0.1
    )


def test_a_file_whose_writer_left_its_size_at_zero(call, expected, tmp_path):
    data = call.read_bytes()
    (tmp_path / "open.wav").write_bytes(data[:40] + bytes(4) + data[44:])
    assert heard(listen(tmp_path / "open.wav")) == expected


def test_wav_files_of_other_tools_read_the_same_piped(classic, data):
    for path in sorted(data("wav").iterdir()):
        from_file, piped = analyse(classic, path), listen(stdin=path.read_bytes())
        assert len(of_type(from_file, "stream_end")) == soundfile.info(path).channels
        assert heard(piped)
        assert heard(piped) == heard(from_file), path.name


def test_channels_are_streams_of_one_call_and_the_agent_is_not_analysed():
    events = listen(DEMO, "--roles", "caller,agent")
    caller, agent = of_type(events, "stream_start")
    assert (caller["call"], agent["analysed"], "EU law" in agent["note"]) == (
        agent["call"],
        False,
        True,
    )
    assert {u["role"] for u in of_type(events, "utterance")} == {"caller"}
    asked = listen(DEMO, "--roles", "caller,agent", "--analyse-agents")
    assert {u["role"] for u in of_type(asked, "utterance")} == {"caller", "agent"}


def test_workers_give_the_same_events_and_names_are_unique(call, expected):
    events = listen(call, call, call, "--workers", 2)
    names = {event["stream"] for event in events}
    assert len(names) == 3
    assert all(heard([e for e in events if e["stream"] == name]) == expected for name in names)


def test_silence_gives_a_stream_with_no_utterance():
    events = listen("--format", "s16le", "--rate", 16000, stdin=bytes(64000))
    assert [(event["type"], event.get("duration")) for event in events] == [
        ("stream_start", None),
        ("stream_end", 2),
    ]


def test_one_bad_file_does_not_stop_the_others(call, speech, expected, tmp_path):
    soundfile.write(cut := tmp_path / "cut.flac", speech, RATE)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (tmp_path / "notes.txt").write_text("not audio at all")
    done = run(*CLASSIC, tmp_path / "missing.wav", tmp_path / "notes.txt", cut, call)
    events = parse(done.stdout)
    assert done.returncode == 1
    assert sorted(line.split(": ")[2][:11] for line in done.stderr.splitlines()) == [
        "No such fil",
        "the recordi",
        "unknown for",
    ]
    assert heard([e for e in events if e.get("stream") == str(call)]) == expected
    assert heard([e for e in events if e.get("stream") == str(cut)])[:3] == expected[:3]


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ("", b"", "empty"),
        ("", bytes(999), "--format"),
        ("--format mp3", b"", "s16le"),
        ("--roles boss", b"", "caller"),
        ("--alert-emotions rage", b"", "anger"),
        ("--log no/such/folder.jsonl", b"", "cannot write the log"),
        ("--webhook file:///hook", b"", "http"),
        ("rtp://4000-", b"", "HOST:PORT"),
        ("sip://:5060", b"", "rtp"),
        ("rtp://:0 --tls-cert cert.pem", b"", "wss://"),
        ("ws://u:s3cret@127.0.0.1:0", b"", "takes no user or password"),
        ("--model nothing.joblib", b"", "classic"),
    ],
    ids=range(12),
)
def test_a_mistake_is_one_line_with_its_fix(arguments, stdin, cause):
    assert cause in refusal(*CLASSIC, *arguments.split(), stdin=stdin)


def test_the_alert_rule_can_be_changed(call):
    events = listen(
        call, "--alert-emotions", "Neutral", "--alert-threshold", 2, "--alert-window", 20
    )
    assert of_type(events, "alert")[0]["rule"] == "neutral>=2s/20s"


@linux_only
def test_a_file_name_that_is_not_utf8(call, tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9\x1b[2J.wav")).write_bytes(call.read_bytes())
    assert heard(listen(path))


def test_nan_in_a_file(speech, expected, tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.concatenate([speech, [np.nan] * 800]), RATE, "FLOAT")
    assert heard(listen(tmp_path / "nan.wav")) == expected


def test_listen_imports_no_training_code(default, call):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "listen", call],
        capture_output=True,
        text=True,
    )
    assert "streamemo.monitor.monitor" in done.stderr
    assert [
        name
        for name in ("sklearn", "scipy", "librosa", "streamemo.training", "streamemo.words.worker")
        if f" {name}" in done.stderr
    ] == []
