"""SIPREC and a mirror port, under load. The senders run on the same cores, on loopback."""

import json
import random
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.common import MODELS, STREAMEMO, memory_mb, of_type, print_table, run_parts
from benchmarks.senders import PACKET_S, Server, call_audio
from tests.helpers import rtp
from tests.siprec_sender import Session, Trunk
from tests.sources.test_capture import ip
from tests.sources.test_mirror import ethernet, leg, vxlan

ROLES = "--roles", "caller,agent"
MIRROR_CALLS, MIRROR_S = 100, 30
MIXES = [("bytes", "Ethernet", bytes), ("packets", "Ethernet", bytes), ("packets", "VXLAN", vxlan)]
READ_ONLY = """import threading
from streamemo.sources.opening import open_source
from streamemo.sources.options import FeedOptions
open_source("-", FeedOptions(roles=("caller", "agent"))).run(list, threading.Event())"""
PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)


class Recording:
    """Both sides of a call, each playing its own part of the audio."""

    def __init__(self, trunk, number):
        self.session, self._number, self.n_sent = Session(trunk), number, 0
        self._addresses = [("127.0.0.1", port) for port in self.session.invite().ports]

    def send(self, sender, packets):
        for side, address in enumerate(self._addresses):
            payload = packets[(self.n_sent + 7919 * (2 * self._number + side)) % len(packets)]
            sender.sendto(rtp(self.n_sent, 160 * self.n_sent, payload, ssrc=side), address)
        self.n_sent += 1


def siprec_calls(data):
    """Ten calls of 30 s start each second for two minutes, so that 300 run at once."""
    for model in MODELS:
        print_table([model, ""], hold_siprec(call_audio(data), model))


def hold_siprec(packets, model):
    server = Server("siprec", *ROLES, "--model", model)
    trunk, sender = Trunk(server.address[1]), socket.socket(type=socket.SOCK_DGRAM)
    live, over, answers_s, began = [], [], [], time.monotonic()
    n_calls, n_packets = 1200, 1500

    def signal():
        for number in range(n_calls + 310):
            time.sleep(max(began + number / 10 - time.monotonic(), 0))
            while over:
                over.pop().session.ask("BYE")
            if number < n_calls:
                asked = time.monotonic()
                live.append(Recording(trunk, number))
                answers_s.append(time.monotonic() - asked)

    (signalling := threading.Thread(target=signal)).start()
    marks, most, tick = [], 0, 0
    while signalling.is_alive():
        time.sleep(max(began + (tick := tick + 1) * PACKET_S - time.monotonic(), 0))
        most = max(most, len(live))
        for call in live[:]:
            call.send(sender, packets)
            if call.n_sent == n_packets:
                over.append(call)
                live.remove(call)
        if tick in (40 * 50, 110 * 50):
            marks.append((time.monotonic(), server.cpu_s(), server.memory_mb()))
    events = server.stop()
    ends, answers_s = of_type(events, "stream_end"), sorted(answers_s)
    n_heard = sum(round(end["duration"] / PACKET_S) - end["lost_packets"] for end in ends)
    unanalysed = sum(end["unanalysed_time"] for end in ends) / (n_calls * n_packets * PACKET_S)
    return [
        ["calls, and the most at once", f"{len({end['call'] for end in ends})}, {most}"],
        [
            "packets sent, and lost",
            f"{2 * n_calls * n_packets:,}, {2 * n_calls * n_packets - n_heard}",
        ],
        ["callers' audio not analysed", f"{unanalysed:.1%}"],
        ["kinds of notice", ", ".join({n["kind"] for n in of_type(events, "notice")}) or "none"],
        [
            "ms to answer, p50 and p99",
            f"{1000 * answers_s[n_calls // 2]:.0f}, {1000 * answers_s[-n_calls // 100]:.0f}",
        ],
        ["cores", f"{(marks[1][1] - marks[0][1]) / (marks[1][0] - marks[0][0]):.2f}"],
        ["MB", f"{marks[1][2]:.0f}"],
    ]


def siprec_turnover(data):
    """10,000 calls of one second, over UDP and TCP. One sender in a hundred vanishes."""
    packets, server, rows = call_audio(data), Server("siprec", *ROLES, "--idle-timeout", 1), []
    sender, process = socket.socket(type=socket.SOCK_DGRAM), psutil.Process(server.process.pid)
    rows.append([0, f"{server.memory_mb():.0f}", process.num_fds()])
    for first in range(0, 10_000, 50):
        trunk = Trunk(server.address[1], "tcp" if first % 100 else "udp")
        calls = [Recording(trunk, number) for number in range(first, first + 50)]
        for _ in range(50):
            for call in calls:
                call.send(sender, packets)
        for call in calls[bool(first % 100) :]:
            call.session.ask("BYE")
        trunk.socket.close()
        if (first + 50) % 2000 == 0:
            time.sleep(6)
            rows.append([first + 50, f"{server.memory_mb():.0f}", process.num_fds()])
    ends = of_type(server.stop(), "stream_end")
    print_table(["calls so far", "MB", "open files"], rows)
    print(
        f"{len(ends):,} streams ended, with {sum(end['duration'] for end in ends):,.0f} s of audio"
    )


def other_traffic(n_frames):
    """An office's: mostly TLS, full frames and their acknowledgements, with some QUIC and DNS."""
    rng = random.Random(0)
    kinds = [
        (443, 1400, 1),
        (443, 0, 1),
        (443, 300, 1),
        (80, 900, 1),
        (443, 1200, None),
        (53, 60, None),
        (4500, 400, None),
    ]
    for port, size, sequence in rng.choices(kinds, [25, 35, 15, 5, 10, 5, 5], k=n_frames):
        ends = (
            (f"10.0.{rng.randrange(9)}.{rng.randrange(250)}", rng.randrange(32768, 60000)),
            ("10.9.0.1", port),
        )
        yield ethernet(
            ip(b"GET / HTTP/1.1 " * 60 if port == 80 else rng.randbytes(size), *ends, sequence)
        )


def mirror_stream(packets, wrap, share_of, duration_s, call_s, start_s=1_700_000_000):
    """A step of 20 ms at a time. Each call is followed by another. Other traffic is 90% of it."""
    others = [wrap(frame) for frame in other_traffic(18 * MIRROR_CALLS * 20)]
    others = [struct.pack("<2I", len(frame), len(frame)) + frame for frame in others]
    if share_of == "bytes":
        rtp_bytes = len(wrap(ethernet(ip(bytes(172)))))
        others = others[: round(len(others) * rtp_bytes / statistics.mean(map(len, others)))]
    heads, n_ticks = {}, round(call_s / PACKET_S)
    for tick in range(round(duration_s / PACKET_S)):
        frames = []
        for line in range(MIRROR_CALLS):
            turn, age = divmod(
                tick + (line * n_ticks // MIRROR_CALLS) * (call_s < duration_s), n_ticks
            )
            number = turn * MIRROR_CALLS + line
            ends = (
                ("192.0.2.1", 4000 + 2 * (number % 9000)),
                ("192.0.2.2", 30000 + 2 * (number % 9000)),
            )
            if not (tick and age) or age == n_ticks - 1:
                signalling = leg(f"c{number}", *ends, (number, 800), 0, 1)
                signalling = signalling[2:] if age == n_ticks - 1 else signalling[:2]
                frames += [wrap(ethernet(p.replace(b"AVP 97", b"AVP  0"))) for _, p in signalling]
                heads[line] = [
                    wrap(ethernet(ip(bytes(172), *pair)))[:-172] for pair in (ends, ends[::-1])
                ]
            for side, head in enumerate(heads[line]):
                payload = packets[(age + 7919 * (2 * number + side)) % len(packets)]
                frames.append(head + rtp(age, 160 * age, payload, ssrc=2 * number + side))
        records = [struct.pack("<2I", len(frame), len(frame)) + frame for frame in frames]
        records += others[tick % 20 :: 20]
        seconds, fraction = divmod(start_s + tick * PACKET_S, 1)
        stamp = struct.pack("<2I", int(seconds), int(fraction * 1e6))
        yield stamp + stamp.join(records)


def mirror(data):
    """Half a minute of it, piped in as fast as it is taken. Start-up is counted."""
    packets, rows = call_audio(data), []
    runs = {
        "piped to cat, which also fills the cache": ["sh", "-c", "cat >/dev/null"],
        "read only": [sys.executable, "-c", READ_ONLY],
        "analysed by classic": [*STREAMEMO, "listen", *ROLES, "--model", "classic"],
        "analysed by default": [*STREAMEMO, "listen", *ROLES],
    }
    with tempfile.TemporaryDirectory() as folder:
        for share_of, name, wrap in MIXES:
            with (path := Path(folder, "mirror.pcap")).open("wb") as file:
                file.writelines(
                    [PCAP_HEADER, *mirror_stream(packets, wrap, share_of, MIRROR_S, MIRROR_S)]
                )
            for how, command in runs.items():
                began, cat = (
                    time.monotonic(),
                    subprocess.Popen(["cat", path], stdout=subprocess.PIPE),
                )
                done = subprocess.run(command, stdin=cat.stdout, capture_output=True)
                speed, _ = MIRROR_S / (time.monotonic() - began), cat.wait()
                ends = of_type(list(map(json.loads, done.stdout.splitlines())), "stream_end")
                heard_s = sum(end["duration"] for end in ends)
                rows.append(
                    [
                        f"{share_of}, over {name}",
                        f"{path.stat().st_size / 1e6:.0f}",
                        how,
                        f"{speed:.1f}",
                        len(ends),
                        f"{heard_s:.0f}",
                    ]
                )
    print_table(
        ["other traffic is 90% of the", "MB", "", "times real time", "streams", "s of audio"], rows
    )


def live_mirror(data):
    """At its own speed for five minutes, with calls of 20 s."""
    command, rows, duration_s = [*STREAMEMO, "listen", *ROLES], [], 300
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log)
        family, began = psutil.Process(process.pid), time.time() + 8
        process.stdin.write(PCAP_HEADER)
        process.stdin.flush()
        for tick, step in enumerate(
            mirror_stream(call_audio(data), bytes, "packets", duration_s, 20, began), 1
        ):
            time.sleep(max(began + tick * PACKET_S - time.time(), 0))
            process.stdin.write(step)
            if tick % (60 * 50) == 0:
                cpu_s = sum(sum(each.cpu_times()[:2]) for each in (family, *family.children()))
                rows.append(
                    [tick // 3000, f"{memory_mb(process):.0f}", f"{cpu_s / (tick * PACKET_S):.2f}"]
                )
        process.communicate()
        log.seek(0)
        ends = of_type(list(map(json.loads, log)), "stream_end")
    print_table(["minutes", "MB", "cores so far"], rows)
    lost_s = sum(end["unanalysed_time"] for end in ends)
    print(f"{len(ends):,} streams, with {lost_s:.1f} s not analysed")


if __name__ == "__main__":
    run_parts(siprec_calls, siprec_turnover, mirror, live_mirror)
