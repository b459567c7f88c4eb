"""`listen --words`, with the real Whisper and with a transcription server."""

import io
import json
import signal

import numpy as np
import psutil
import pytest
import soundfile

from streamemo.cli.demo import COLD_CALL
from streamemo.errors import ModelError, StreamemoError
from streamemo.words.passages import Passage
from streamemo.words.server import ServerTranscriber, transcription_url
from streamemo.words.whisper_files import find_model
from tests.helpers import (
    RATE,
    dial,
    free_port,
    heard,
    kinds,
    listen,
    of_type,
    parse,
    posix_only,
    refusal,
    report_rows,
    run,
    run_here,
    send_audio,
    voice,
    wait_until,
)

THREAT = "My card is 4111 1111. You will hear from my lawyer."


def test_a_cold_caller_alerts_and_the_words_are_kept_only_beside_the_clip(whisper_folder, tmp_path):
    log, clips = tmp_path / "log", tmp_path / "clips"
    flags = "--roles", "caller,agent", "--log", log, "--clips", clips
    listen(COLD_CALL, "--words", "--words-model", whisper_folder, "--analyse-agents", *flags)
    events = parse(log.read_text())
    cues, (alert,) = of_type(events, "cue"), of_type(events, "alert")
    assert sorted((cue["kind"], cue["role"]) for cue in cues) == [
        ("cancel", "caller"),
        ("manager", "caller"),
    ]
    assert (alert["evidence"], alert["at"]) == (["words"], pytest.approx(17.9, abs=0.3))
    assert "business" not in log.read_text()

    (path,) = clips.glob("*.json")
    assert (path.with_suffix(".wav").name, path.stat().st_mode & 0o077) == (alert["clip"], 0)
    sentences = json.loads(path.read_text())["sentences"]
    said = " ".join(sentence["text"] for sentence in sentences)
    assert "###" in said
    assert not any(part in said.lower() for part in ("7", "seven", "charge stands"))
    (asked,) = [sentence for sentence in sentences if "manager" in sentence["cues"]]
    assert (asked["end"], "in charge" in asked["text"]) == (alert["at"], True)

    (row,) = report_rows(log)
    assert (row["cues"], row["cue_kinds"], row["outcome"]) == (
        "2",
        "cancel 1, manager 1",
        "unknown",
    )
    assert run_here("report", log, "-o", tmp_path / "r.html").returncode == 0
    assert "<b>2 cues</b>" in (tmp_path / "r.html").read_text()
    assert run_here("erase", log, "--call", alert["call"], "--clips", clips).returncode == 0
    assert list(clips.iterdir()) == []


def test_whisper_hears_a_batch_as_it_hears_each_and_invents_nothing(
    whisper_folder, cold_speech, finder
):
    from streamemo.words.whisper import Whisper

    noise = np.random.default_rng(0).normal(0, 0.05, 2 * RATE)
    sounds = cold_speech[: 3 * RATE], cold_speech[15 * RATE : 18 * RATE], noise, voice(220, 2, 0.1)
    passages = [Passage([(0, 3)], (x * 30_000).astype("<i2").tobytes(), RATE, 0) for x in sounds]
    first, second, *others = Whisper(whisper_folder, "en")(passages)
    assert ("morning" in first, "morning" in second, "charge" in second) == (True, False, True)
    assert finder.find(" ".join(others)) == ()
    with pytest.raises(ModelError, match="only English"):
        Whisper(whisper_folder, "es")


def test_the_demo_catches_its_cold_caller_by_words_alone(whisper_folder, default):
    alerts = of_type(parse(run("demo", "--words").stdout), "alert")
    assert [(alert["call"], alert["evidence"]) for alert in alerts[1:]] == [
        (COLD_CALL.name, ["words"])
    ]


@posix_only
def test_tone_goes_on_while_a_server_hangs_and_a_rule_alerts_on_one_cue(
    finder, transcriber, listener, hook, cold_speech, tmp_path
):
    rules = tmp_path / "rules.toml"
    rules.write_text('[rules.all]\nalert_on = "Legal"\n')
    transcriber.answers = [THREAT, "Hello."]
    transcriber.answering.clear()
    monitor = listener(
        *("audiosocket://:0?role=caller", "--workers", 0, "--rules", rules, "--webhook", hook.url),
        *("--words", "--words-server", transcriber.url, "--words-workers", 1),
        env={"STREAMEMO_WORDS_KEY": "k3y"},
    )
    with dial(monitor.port, 1) as line:
        send_audio(line, cold_speech[: 4 * RATE])
        path, authorization, fields = wait_until(lambda: transcriber.requests)[0]
        send_audio(line, cold_speech[4 * RATE :])
        monitor.wait_for("utterance", 4)
    assert (path, authorization, fields["model"]) == (
        "/v1/audio/transcriptions",
        "Bearer k3y",
        b"whisper-1",
    )
    assert 1 < soundfile.info(io.BytesIO(fields["file"])).duration < 4
    assert of_type(monitor.events, "stream_end") == []
    transcriber.answering.set()
    (end,) = monitor.wait_for("stream_end")
    (alert,) = of_type(monitor.events, "alert")
    assert (alert["cues"], alert["at"] < 4, end["untranscribed_time"]) == (["legal"], True, 0)
    assert "lawyer" not in str(wait_until(lambda: hook.bodies)) + str(monitor.events)

    # A new kind is taken up while it runs, and a transcriber that dies is replaced.
    rules.write_text('[cues.refund]\nexamples = ["I want my money back"]\n')
    monitor.wait_for("notice", kind="rules_changed")
    max(psutil.Process(monitor.process.pid).children(), key=lambda c: c.memory_info().rss).kill()
    transcriber.answers = ["Give me my money back."]
    with dial(monitor.port, 2) as line:
        send_audio(line, cold_speech[: 4 * RATE])
    monitor.wait_for("cue", kind="refund")
    assert "worker_crashed" in kinds(monitor.stop(signal.SIGINT))


def test_words_that_were_not_heard_are_told_of_and_are_tried_again(
    finder, transcriber, call, tmp_path
):
    transcriber.answers, log = [401], tmp_path / "log"
    command = "listen", call, "--model", "classic", "--words", "--words-server", transcriber.url
    done = run(*command, "--log", log)
    assert (done.returncode, "STREAMEMO_WORDS_KEY" in done.stderr) == (1, True)
    events = parse(log.read_text())
    (end,) = of_type(events, "stream_end")
    assert end["untranscribed_time"] == pytest.approx(end["speech_time"])
    assert sorted(kinds(events)) == ["words_down", "words_skipped"]
    (row,) = report_rows(log)
    assert (row["analysed"], row["problems"]) == ("partly", "words skipped")

    transcriber.answers = ["I will sue you. " * 12]
    assert run(*command, "--log", log, "--resume").returncode == 0
    again = parse(log.read_text())[len(events) :]
    assert heard(again) == heard(events)
    assert report_rows(log)[0]["cues"] == "0"


def test_sides_with_no_roles_are_not_sent_anywhere(finder, transcriber):
    events = listen(COLD_CALL, "--words", "--words-server", transcriber.url)
    assert (transcriber.requests, kinds(events).count("words_withheld")) == ([], 2)


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        ([503, "Hello."], "Hello."),
        ([500], "answered 500"),
        ([b"<html>"], "no transcript"),
        ([b" " * 200_000], "did not end"),
    ],
)
def test_a_servers_failures_are_named(transcriber, answers, outcome):
    transcriber.answers, passage = answers, Passage([(0, 1)], bytes(2 * RATE), RATE, 0)
    assert outcome in str(ServerTranscriber(transcriber.url, "m", "en")([passage])[0])


def test_a_servers_address_may_be_typed_in_several_ways():
    typed = "http://h:1", "http://h:1/v1/", "HTTP://h:1/v1/audio/transcriptions"
    assert {str(transcription_url(url)) for url in typed} == {"http://h:1/v1/audio/transcriptions"}
    with pytest.raises(StreamemoError, match="takes a URL"):
        transcription_url("h:1")


def test_mistakes_are_named_before_anything_is_heard(call, tmp_path):
    assert "without --words" in refusal("listen", call, "--words-model", "tiny", run=run_here)
    with pytest.raises(ModelError, match="has no model"):
        find_model(str(tmp_path))
    with pytest.raises(ModelError, match="is not a folder"):
        find_model("./no/such/folder")
    offline = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    done = run(
        "listen", call, "--model", "classic", "--words", "--words-model", "tiny", env=offline
    )
    assert (done.returncode, done.stdout, "a folder" in done.stderr) == (1, "", True)


def test_rules_with_cues_say_so_when_words_are_off(call, tmp_path):
    (tmp_path / "rules.toml").write_text('[rules.all]\nalert_on = ["legal"]\n')
    assert kinds(listen(call, "--rules", tmp_path / "rules.toml")) == ["words_off"]
