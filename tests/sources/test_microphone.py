"""Through PortAudio and a PulseAudio server whose only device plays back what it is given."""

import ctypes.util
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streamemo.training import load_corpus
from tests.helpers import COMMAND, RATE, linux_only, program, refusal, run, unavailable, wait_until

pytestmark = linux_only


class FakeMicrophone:
    def __init__(self, folder):
        self.env = {
            "HOME": folder,
            "XDG_RUNTIME_DIR": folder,
            "PULSE_SERVER": f"unix:{folder}/sock",
        }
        self._folder = folder

    def start(self):
        modules = [
            f"module-native-protocol-unix socket={self._folder}/sock",
            "module-null-sink sink_name=fake rate=16000 channels=1 norewinds=1",
        ]
        flags = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"] + [
            f"--load={m}" for m in modules
        ]
        self.server = subprocess.Popen(
            [program("pulseaudio"), *flags], env=os.environ | self.env, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: self._run("pactl", "set-default-source", "fake.monitor") == 0)

    def stop(self):
        self.server.terminate()
        self.server.wait()

    def play(self, samples):
        soundfile.write(path := Path(self._folder, "play.wav"), samples, RATE)
        assert self._run("paplay", "-d", "fake", path) == 0

    def _run(self, name, *arguments):
        return subprocess.run(
            [program(name), *arguments], env=os.environ | self.env, capture_output=True
        ).returncode


@pytest.fixture
def microphone():
    if not ctypes.util.find_library("portaudio"):
        unavailable("PortAudio is not installed")
    with tempfile.TemporaryDirectory() as folder:
        fake = FakeMicrophone(folder)
        fake.start()
        yield fake
        fake.stop()


def test_devices_are_listed_and_a_wrong_name_says_where_to_look(microphone):
    assert "pulse" in run("devices", env=microphone.env).stdout
    assert "streamemo devices" in refusal(
        "listen", "mic:nothing", "--model", "classic", env=microphone.env
    )


def test_it_warns_of_zeros_hears_speech_and_survives_unplugging(microphone, listener, speech):
    monitor = listener("mic:pulse", env=microphone.env)
    assert "macOS" in monitor.wait_for("notice", kind="silent_microphone")[0]["message"]
    microphone.play(speech[10000:28000])
    (utterance,) = monitor.wait_for("utterance")
    assert utterance["end"] - utterance["start"] > 1
    microphone.stop()
    monitor.wait_for("notice", kind="device_lost")
    microphone.start()
    monitor.wait_for("notice", kind="resumed")
    microphone.play(speech[10000:28000])
    monitor.wait_for("utterance", 2)
    assert monitor.stop()[-1]["reason"] == "shutdown"


def test_record_saves_a_corpus(microphone, speech, tmp_path):
    command = [
        *COMMAND,
        "record",
        tmp_path,
        "--emotions",
        "Angry,neutral",
        "--takes",
        "1",
        "--mic",
        "pulse",
    ]
    with subprocess.Popen(
        command, env=os.environ | microphone.env, stdout=subprocess.PIPE, text=True
    ) as recorder:
        for line in recorder.stdout:
            if line.startswith("["):
                microphone.play(speech[9000:28000])
    assert recorder.returncode == 0
    clips = load_corpus(tmp_path)
    assert [(clip.emotion, clip.speaker) for clip in clips] == [("anger", "me"), ("neutral", "me")]
    assert all(1.5 < soundfile.info(clip.path).duration < 3.5 for clip in clips)


def test_the_demo_plays_its_sound_shows_its_words_and_says_what_to_try_next(microphone, tmux):
    record = [program("parec"), "-d", "fake.monitor", "--format=s16le", "--latency-msec=50"]
    demo = shlex.join(
        ["env", *map("=".join, microphone.env.items()), *COMMAND, "demo", "--model", "classic"]
    )
    with subprocess.Popen(
        record, env=os.environ | microphone.env, stdout=subprocess.PIPE
    ) as speaker:
        tmux("new-session", "-d", "-x", "80", "-y", "24", f"{demo}; sleep 60")
        wait_until(lambda: "Caller: “I am calling about" in tmux("capture-pane", "-p"))
        wait_until(lambda: np.frombuffer(speaker.stdout.read(16000), "<i2").max() > 3000)
        speaker.kill()
    tmux("send-keys", "q")
    wait_until(lambda: "streamemo listen FOLDER" in tmux("capture-pane", "-p"))
