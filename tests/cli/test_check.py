"""`listen --check`."""

import contextlib
import re
import subprocess
import time

import numpy as np
import pytest
import soundfile

from tests.helpers import COMMAND, RATE, posix_only, raw, rtp_stream, run
from tests.siprec_sender import Session, Trunk
from tests.sources.test_capture import AGENT, CALLER, SET_UP, flow, write

CHECK = "listen", "--check", "--model", "classic"


@posix_only
def test_it_describes_a_live_call_ends_by_itself_and_keeps_nothing(speech, tmp_path, hook):
    flags = "--roles", "caller,agent", "--log", "log", "--clips", "clips", "--webhook", hook.url
    command = [*COMMAND, *CHECK, "siprec://:0", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with subprocess.Popen(command, **pipes) as check:
        trunk = Trunk(int(re.search(r":(\d+)", check.stderr.readline())[1]))
        session, sender = Session(trunk), Trunk(1)
        packets = rtp_stream(raw(speech[:120000], "ALAW"), payload_type=8)
        del packets[50:53]
        sender.socket.connect(("127.0.0.1", session.invite().ports[0]))
        with contextlib.suppress(ConnectionRefusedError):  # it may have heard enough
            for packet in packets:
                sender.socket.send(packet)
                time.sleep(0.001)
        said = check.communicate(timeout=40)[0]
    assert (check.returncode, list(tmp_path.iterdir()), hook.bodies) == (0, [], [])
    for fact in (session.id, "from +447700900123, to 2042", "Role: caller", sender.address):
        assert fact in said
    assert re.search(r"A-law at 8,000 Hz.*dBFS.*good.*3 packets.*utterances.*works", said, re.S)


def test_if_nothing_comes_it_says_what_to_look_at():
    done = run(*CHECK, "siprec://:0", "--idle-timeout", 0.1)
    assert done.returncode == 1
    assert re.match(r"No call arrived.*What to look at.*Only this machine", done.stdout, re.S)


def test_a_mirror_with_no_sip_says_so(speech, tmp_path):
    sides = flow(speech[:8000], payload_type=0) + flow(speech[:8000], AGENT, CALLER, payload_type=0)
    done = run(*CHECK, "--roles", "caller,agent", stdin=write(tmp_path / "c", sides).read_bytes())
    assert done.returncode == 1
    assert re.search(r"No side was analysed.*100 packets.*Mirror the SIP", done.stdout, re.S)


@pytest.mark.parametrize(
    ("roles", "status", "words"),
    [
        ("caller,agent", 1, "the wrong way round"),
        ("agent,caller", 0, "The feed works"),
        ("", 0, "may be an agent"),
    ],
)
def test_it_finds_roles_that_are_wrong_or_missing(speech, tmp_path, roles, status, words):
    soundfile.write(tmp_path / "a.wav", np.stack([0 * speech, speech], axis=1)[:64000], RATE)
    done = run(*CHECK, tmp_path / "a.wav", "--roles", roles)
    assert (done.returncode, words in done.stdout) == (status, True)


def test_outside_text_cannot_drive_the_terminal(speech, tmp_path):
    set_up = [(time_s, packet.replace(b"call-1", b"\x1b[2J-1")) for time_s, packet in SET_UP]
    done = run(*CHECK, write(tmp_path / "c.pcap", set_up + flow(speech[:8000])))
    assert "?[2J-1" in done.stdout
