"""Real senders, real processes and small builders for the tests."""

import csv
import gc
import io
import json
import os
import queue
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile

import streamemo
from streamemo.cli import demo, main
from streamemo.sources.frames import Audio, Gap, Note

DEMO = demo.CALL
ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("STREAMEMO_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "streamemo"]
RATE = 8000
PATIENCE_S = 40
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    return (
        shutil.which(name)
        or shutil.which(name, path="/usr/sbin")
        or unavailable(f"{name} is not installed")
    )


def run(*arguments, stdin=b"", env=None, cwd=None):
    environment = os.environ | (env or {})
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, env=environment, cwd=cwd, timeout=300
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_here(*arguments):
    """Like `run`, but in this process. Loading scikit-learn again takes longer than most runs."""
    outputs = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        mock.patch.multiple(
            sys, argv=["", *map(str, arguments)], stdout=outputs[0], stderr=outputs[1]
        ),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    gc.enable()  # some commands turn it off
    texts = (output.buffer.getvalue().decode() for output in outputs)
    return subprocess.CompletedProcess(arguments, ending.value.code, *texts)


def listen(*arguments, **options):
    """The events of a run of the classic model, which must succeed."""
    done = run("listen", "--model", "classic", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return parse(done.stdout)


def refusal(*arguments, run=run, **options):
    """The one line with which a command fails."""
    done = run(*arguments, **options)
    assert done.returncode != 0
    (line,) = [line for line in done.stderr.splitlines() if "settings:" not in line]
    return line


def report_rows(*arguments):
    """The rows of a CSV report on these logs, the first of which gives it a folder."""
    path = Path(arguments[0]).with_name("report.csv")
    done = run_here("report", *arguments, "-o", path)
    assert done.returncode == 0, done.stderr
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_log(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def heard(events):
    """What must be the same over every transport."""
    return [(u["start"], u["end"], u["probabilities"]) for u in of_type(events, "utterance")]


def monitor_events(model, samples, rate=RATE, **options):
    monitor = streamemo.Monitor(model, rate, **options)
    return as_dicts(monitor.feed(samples) + monitor.close())


def as_dicts(events):
    return [json.loads(event.to_json()) for event in events]


def speech_level(samples):
    """The root mean square of the frames within 20 dB of the loudest."""
    powers = np.square(samples[: len(samples) // 240 * 240].reshape(-1, 240)).mean(axis=1)
    return float(np.sqrt(powers[powers > powers.max() / 100].mean()))


def voice(hz, duration_s, swing=0.0, dullness=1.0, rate=RATE):
    time_s = np.arange(round(duration_s * rate)) / rate
    phase = 2 * np.pi * np.cumsum(hz * (1 + swing * np.sin(2 * np.pi * 2 * time_s))) / rate
    samples = sum(np.sin(n * phase) / n**dullness for n in range(1, int(3000 / hz)))
    return (0.3 * samples / np.abs(samples).max()).astype(np.float32)


def key_tone(low_hz, high_hz, duration_s, level=0.2, rate=RATE):
    phase = 2 * np.pi * np.arange(round(duration_s * rate)) / rate
    return (level * (np.sin(low_hz * phase) + np.sin(high_hz * phase))).astype(np.float32)


def raw(samples, subtype="PCM_16", endian="LITTLE"):
    buffer = io.BytesIO()
    whole = np.round(samples * 32768).clip(-32768, 32767).astype(np.int16)
    soundfile.write(buffer, whole, RATE, subtype, endian, "RAW")
    return buffer.getvalue()


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def rtp(sequence, timestamp, payload, payload_type=0, ssrc=1, flags=0x80):
    return (
        struct.pack("!BBHII", flags, payload_type, sequence % 2**16, timestamp % 2**32, ssrc)
        + payload
    )


def rtp_stream(mulaw, sequence=0, timestamp=0, **fields):
    return [
        rtp(sequence + n, timestamp + 160 * n, p, **fields)
        for n, p in enumerate(pieces(mulaw, 160))
    ]


def bye(ssrc):
    return struct.pack("!BBHI", 0x80, 201, 1, ssrc) + struct.pack("!BBHI", 0x81, 203, 1, ssrc)


def audiosocket(kind, payload=b""):
    return struct.pack("!BH", kind, len(payload)) + payload


def audio_of(frames):
    return b"".join(frame.data for frame in frames if isinstance(frame, Audio))


def gaps_of(frames):
    return [(round(f.duration_s, 4), f.lost, f.n_packets) for f in frames if isinstance(f, Gap)]


def notes_of(frames):
    return [frame.kind for frame in frames if isinstance(frame, Note)]


def certificate(folder):
    """A self-signed one for loopback, and its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


class Process:
    """A running command whose events can be awaited."""

    def __init__(self, *arguments, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], env=os.environ | (env or {}), **pipes
        )
        self.events, self.messages = [], queue.Queue()
        self._readers = [
            self._read(self.process.stdout, lambda line: self.events.append(json.loads(line))),
            self._read(self.process.stderr, lambda line: self.messages.put(line.decode())),
        ]

    def wait_for(self, kind, n=1, /, **fields):
        def matching():
            found = [e for e in of_type(self.events, kind) if fields.items() <= e.items()]
            return found if len(found) >= n else None

        return wait_until(matching)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        assert self.process.wait(PATIENCE_S) == 0
        for reader in self._readers:
            reader.join()
        assert "Traceback" not in "".join(self.messages.queue)
        return self.events

    def kill(self):
        self.process.kill()
        self.process.wait()

    @staticmethod
    def _read(pipe, take):
        thread = threading.Thread(target=lambda: [take(line) for line in pipe], daemon=True)
        thread.start()
        return thread


class Listener(Process):
    def __init__(self, source, *arguments, env=None):
        super().__init__("listen", source, "--model", "classic", *arguments, env=env)
        self._sender = None
        if "://" in source:
            while "listening on" not in (line := self.messages.get(timeout=PATIENCE_S)):
                assert "retrying" in line, line
            self.ports = [int(port) for port in re.findall(r"://\S*:(\d+)", line)]
            self.port = self.ports[0]

    def send(self, packets, port=None, host="127.0.0.1"):
        """Always from the same port, so that later packets continue the flow."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._sender = self._sender or socket.socket(family, socket.SOCK_DGRAM)
        for number, packet in enumerate(packets):
            self._sender.sendto(packet, (host, port or self.port))
            if number % 20 == 19:
                time.sleep(0.005)


class Broker:
    def __init__(self, folder):
        self.port, self.folder, self.process = free_port(), folder, None
        self.url = f"nats://127.0.0.1:{self.port}"

    def start(self, *flags):
        command = [
            program("nats-server"),
            "-a",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-js",
            "-sd",
            self.folder,
        ]
        self.process = subprocess.Popen([*command, *flags], stderr=subprocess.DEVNULL)
        wait_until(self._answers)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def ffmpeg(*arguments):
    command = [program("ffmpeg"), "-v", "error", "-nostdin", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def analyse(model, path, **options):
    """The events that `listen` gives for a file, without starting a process."""
    return as_dicts(streamemo.classify_file(model, path, **options))


def kinds(events):
    return [notice["kind"] for notice in of_type(events, "notice")]


def roles_of(events):
    """Each stream's role, and whether it gave any utterance."""
    speakers = {utterance["stream"] for utterance in of_type(events, "utterance")}
    starts = of_type(events, "stream_start")
    assert all(start["analysed"] or start["stream"] not in speakers for start in starts)
    return [(start.get("role"), start["stream"] in speakers) for start in starts]


def dial(port, number):
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(audiosocket(1, uuid.UUID(int=number).bytes))
    return connection


def send_audio(connection, samples):
    connection.sendall(b"".join(audiosocket(0x10, piece) for piece in pieces(raw(samples), 320)))


def get(port, path):
    """The body, whatever the status."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(f"http://127.0.0.1:{port}{path}").read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"
