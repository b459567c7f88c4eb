import json
import os
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import hypothesis
import numpy as np
import pytest
import soundfile

import streamemo
from streamemo.cli.demo import COLD_CALL
from streamemo.errors import ModelError
from streamemo.training.extraction.simulated_line import transcode
from streamemo.words.whisper_files import ENGLISH_MODEL, find_model
from tests.helpers import DEMO, RATE, SHARED, Broker, Listener, program, unavailable, voice

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")
for name in ("STREAMEMO_TOKEN", "STREAMEMO_WEBHOOK", "STREAMEMO_STORE", "TWILIO_AUTH_TOKEN"):
    os.environ.pop(name, None)
# A child inherits a signal that nohup or a shell's & ignores, but it does not inherit a handler.
for number in signal.Signals:
    if number.name in ("SIGHUP", "SIGINT") and signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["STREAMEMO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def classic():
    return streamemo.load_model("classic")


@pytest.fixture(scope="session")
def default():
    model = streamemo.load_model("default")
    try:
        model.features.prepare()
    except ModelError as error:
        unavailable(str(error))
    return model


@pytest.fixture(scope="session")
def finder():
    try:
        return streamemo.CueFinder()
    except streamemo.StreamemoError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def whisper_folder(finder):
    """The default model, converted from its published weights."""
    try:
        return find_model(ENGLISH_MODEL)
    except ModelError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def cold_speech():
    """The demo's second caller, who gives a number, then threatens to leave and wants a manager."""
    return soundfile.read(COLD_CALL, dtype="float32")[0][:, 0]


@pytest.fixture(scope="session")
def data():
    """Finds a path in the data folder. A user may have only some of the corpora."""

    def find(name):
        return SHARED / name if (SHARED / name).exists() else unavailable(f"no {name} in {SHARED}")

    return find


@pytest.fixture(scope="session")
def speech():
    """The demo's caller: calm, angry, then calm. Every sample is one that µ-law can carry."""
    samples = soundfile.read(DEMO, dtype="float32")[0][:, 0]
    return transcode(samples[: len(samples) // 160 * 160], RATE, "mulaw")


@pytest.fixture(scope="session")
def call(speech, tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "call.wav"
    soundfile.write(path, np.round(speech * 32768).astype(np.int16), RATE)
    return path


@pytest.fixture
def listener():
    """Starts `streamemo listen`, and ends it after the test."""
    started = []

    def start(*arguments, **options):
        started.append(Listener(*arguments, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Six made-up speakers whose emotions differ in pitch, in its movement and in brightness."""
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    styles = {"neutral": (1, 0.02, 1.6), "anger": (1.6, 0.2, 0.5), "sadness": (0.85, 0.02, 3)}
    rows = ["path,emotion,speaker"]
    for speaker in range(6):
        for emotion, (pitch, swing, dullness) in styles.items():
            for take in range(4):
                hz = (120 + 8 * speaker) * pitch * rng.uniform(0.97, 1.03)
                name = f"{emotion}/s{speaker}/{take}.wav"
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                soundfile.write(folder / name, np.pad(voice(hz, 1.3, swing, dullness), 2400), RATE)
                rows.append(f"{name},{emotion},s{speaker}")
    (folder / "list.csv").write_text("\n".join(rows) + "\n")
    return folder


@pytest.fixture
def tmux(tmp_path):
    def command(*arguments):
        return subprocess.run(
            [program("tmux"), "-u", "-S", tmp_path / "s", *arguments],
            capture_output=True,
            encoding="utf-8",
        ).stdout

    yield command
    command("kill-server")


@pytest.fixture
def broker(tmp_path):
    pytest.importorskip("nats")
    server = Broker(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def hook():
    """A status may be "drip", which answers a byte at a time for ever."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            data = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.path, dict(self.headers), data))
            body = json.loads(data)
            server.bodies.append(body)
            server.keys.append(self.headers["Idempotency-Key"])
            server.times.append(time.time())
            server.answering.wait(20)
            status = server.statuses.pop(0) if server.statuses else 200
            if status == "drip":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not time.sleep(0.02):
                    self.wfile.write(b"x")
            self.send_response(500 if body.get("id") == "poison" else status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", server.retry_after)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.bodies, server.keys, server.times, server.statuses = [], [], [], []
    server.retry_after, server.answering = "soon", threading.Event()
    server.handle_error = lambda *_: None
    server.url = f"http://127.0.0.1:{server.server_port}/secret"
    server.answering.set()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    server.requests = []
    yield server
    server.shutdown()
