"""Live calls: how many, how late, in how much memory, and what happens past the limit.

The sender runs on the same cores. Every run is bounded, and on loopback.
"""

import json
import shutil
import subprocess
import tempfile
import time

import numpy as np

from benchmarks.common import STREAMEMO, of_type, print_table, run_parts
from benchmarks.senders import AudioSocket, Rtp, Server, Twilio, call_audio, delays_ms, send_live
from streamemo import parse_event
from streamemo.sinks.nats import NatsSink
from tests.helpers import free_port

DURATION_S = 30
HEADINGS = ["feed", "calls", "audio lost", "calls shed", "delay p50, ms", "p99, ms", "cores", "MB"]


def hold(kind, packets, n_calls, *flags, duration_s=DURATION_S):
    server = Server(kind.scheme, "--max-streams", 5000, *flags)
    sender = kind(server.address, packets, n_calls)
    cpu_s, began = server.cpu_s(), time.monotonic()
    sent_at = send_live(sender, len(packets), range(n_calls), duration_s)
    elapsed_s = time.monotonic() - began
    cores, memory = (server.cpu_s() - cpu_s) / elapsed_s, server.memory_mb()
    time.sleep(1)
    events = server.stop()
    ends = of_type(events, "stream_end")
    received_s = sum(end["duration"] - end["lost_packets"] / 50 for end in ends)
    shed = {
        e["stream"]
        for e in of_type(events, "notice")
        if e["kind"] == "audio_dropped" and "stream" in e
    }
    p50, p99 = np.percentile(delays_ms(events, sender, sent_at), [50, 99])
    name = kind.__name__ + " (the sender fell behind)" * (elapsed_s > 1.02 * duration_s)
    lost_s = abs(n_calls * duration_s - received_s)
    return [
        name,
        n_calls,
        f"{lost_s:.2f} s",
        len(shed),
        f"{p50:.0f}",
        f"{p99:.0f}",
        f"{cores:.3f}",
        f"{memory:.0f}",
    ]


def live_calls(data):
    packets = call_audio(data)
    rows = [hold(Rtp, packets, 1, duration_s=90)]
    rows += [hold(Rtp, packets, n_calls) for n_calls in (500, 1000, 1250, 1500)]
    print_table(HEADINGS, rows + [hold(kind, packets, 500) for kind in (AudioSocket, Twilio)])


def overload(data):
    """Twice what the machine holds for 30 s, and then a tenth of that."""
    packets, n_calls, n_staying = call_audio(data), 3000, 250
    server = Server("rtp", "--max-streams", 5000)
    sender = Rtp(server.address, packets, n_calls)
    began = time.monotonic()
    sent_at = send_live(sender, len(packets), range(n_calls), DURATION_S)
    eased, memory = time.monotonic(), server.memory_mb()
    for call in range(n_staying, n_calls):
        sender.bye(call)
    after = send_live(sender, len(packets), range(n_staying), 15, first_tick=DURATION_S * 50)
    events = server.stop()
    notices = of_type(events, "notice")
    settled = [e for e in events if began + 15 < e["read_at"] < eased]
    last_kinds = {Rtp.call_of(n): n["kind"] for n in notices if "stream" in n}
    n_still_shed = sum(last_kinds.get(call) == "audio_dropped" for call in range(n_staying))
    recovered = [e for e in events if e["read_at"] > eased + 8]
    rows = [
        ["calls offered, and seconds to send 30 s of them", f"{n_calls}, {eased - began:.1f}"],
        [
            "calls ended before their sender did",
            sum(e["read_at"] < eased for e in of_type(events, "stream_end")),
        ],
        [
            "calls still analysed in the last 15 s",
            len({e["stream"] for e in of_type(settled, "utterance")}),
        ],
        ["their delay p99, ms", f"{np.percentile(delays_ms(settled, sender, sent_at), 99):.0f}"],
        ["packets lost", sum(end["lost_packets"] for end in of_type(events, "stream_end"))],
        ["kinds of notice", ", ".join(sorted({notice["kind"] for notice in notices}))],
        ["MB", f"{memory:.0f}"],
        [f"of the {n_staying} that stay, still shed 15 s later", n_still_shed],
        ["their delay p99, ms", f"{np.percentile(delays_ms(recovered, sender, after), 99):.0f}"],
    ]
    print_table(["", ""], rows)


def short_calls(data):
    """10,000 calls of two seconds, 500 at a time."""
    packets, server, rows = call_audio(data), Server("rtp"), []
    sender = Rtp(server.address, packets, 0)
    for first in range(0, 10_000, 500):
        send_live(sender, len(packets), range(first, first + 500), 2)
        for call in range(first, first + 500):
            sender.bye(call)
        if (first + 500) % 2000 == 0:
            rows.append([first + 500, f"{server.memory_mb():.0f}"])
    rows.append(["streams ended", len(of_type(server.stop(), "stream_end"))])
    print_table(["calls so far", "MB"], rows)


def fleet(data):
    """What publishing costs a node, and how fast one reader is."""
    packets, port, n_events = call_audio(data), free_port(), 200_000
    url = f"nats://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as store:
        server = shutil.which("nats-server") or "/usr/sbin/nats-server"
        broker = subprocess.Popen(
            [server, "-a", "127.0.0.1", "-p", str(port), "-js", "-sd", store],
            stderr=subprocess.DEVNULL,
        )
        try:
            time.sleep(1)
            cores = [
                [float(hold(Rtp, packets, 500, *flags)[6]) for flags in ((), ("--publish", url))]
                for _ in range(2)
            ]
            plain, publishing = np.mean(cores, axis=0)
            rows = [
                [
                    "cores for 500 calls, without and with --publish",
                    f"{plain:.3f}, {publishing:.3f} ({publishing / plain - 1:+.1%})",
                ]
            ]
            lines = subprocess.run(
                [*STREAMEMO, "tail", url], capture_output=True
            ).stdout.splitlines()
            rows.append(
                [
                    "events a second from 500 calls, and bytes in each",
                    f"{len(lines) / 2 / DURATION_S:.0f}, {np.mean([*map(len, lines)]):.0f}",
                ]
            )
            sink, began = NatsSink(url, "bench", "bench", print), time.monotonic()
            events = (
                json.loads(lines[n % len(lines)]) | {"id": f"bench-{n}"}
                for n in range(n_events - len(lines))
            )
            sink.write([parse_event(json.dumps(event)) for event in events])
            sink.close()
            rows.append(
                [
                    "events a second, one publisher",
                    f"{(n_events - len(lines)) / (time.monotonic() - began):,.0f}",
                ]
            )
            for flags in ([], ["--dashboard"]):
                began = time.monotonic()
                subprocess.run(
                    [*STREAMEMO, "tail", url, *flags], stdout=subprocess.DEVNULL, check=True
                )
                rows.append(
                    [
                        f"events a second, {' '.join(['tail', *flags])}",
                        f"{n_events / (time.monotonic() - began):,.0f}",
                    ]
                )
        finally:
            broker.terminate()
            broker.wait()
    print_table(["", ""], rows)


if __name__ == "__main__":
    run_parts(live_calls, overload, short_calls, fleet)
