"""A mirror port: tunnels, other traffic, calls that pass twice, and a live pipe."""

import gc
import io
import os
import random
import socket
import struct
import subprocess
import threading
import time
import tracemalloc

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.sources.capture import dialogs
from streamemo.sources.capture.datagrams import RTP, Unwrapper, ends_of
from streamemo.sources.capture.pcap import Records
from streamemo.sources.frames import Audio, Close, Open, Retag
from streamemo.sources.opening import open_path
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.bytestream import ByteStream
from streamemo.sources.sip.parties import AgentNumbers
from tests.helpers import (
    COMMAND,
    analyse,
    audio_of,
    heard,
    kinds,
    linux_only,
    listen,
    notes_of,
    of_type,
    parse,
    pieces,
    posix_only,
    program,
    raw,
    rtp,
    unavailable,
)
from tests.siprec_sender import body_of, metadata
from tests.sources.test_capture import AGENT, CALLER, SET_UP, WRITERS, flow, ip, sdp, write

TAP = ("198.51.100.1", 50000)
PAYLOAD = rtp(1, 160, bytes(range(200)))
PACKET = ip(PAYLOAD)


def ethernet(packet, kind=0x0800):
    return bytes(12) + kind.to_bytes(2) + packet


def over_udp(port, data):
    return ethernet(ip(data, TAP, ("198.51.100.2", port)))


def over_ip(protocol, data, **fields):
    return ethernet(bytes(dpkt.ip.IP(p=protocol, data=data, **fields)))


def over_ipv6(protocol, data):
    return ethernet(struct.pack("!IHBB32x", 6 << 28, len(data), protocol, 64) + data, 0x86DD)


def vxlan(frame):
    return over_udp(4789, b"\x08\0\0\0\0\0\1\0" + frame)


TUNNELS = {
    "three VLAN tags": ethernet(b"\0\1\x81\0\0\2\x91\0\0\3\x08\0" + PACKET + b"pad", 0x88A8),
    "VXLAN": vxlan(ethernet(b"\0\1\x08\0" + PACKET, 0x8100)),
    "VXLAN in VXLAN": vxlan(vxlan(ethernet(PACKET))),
    "Geneve with an option": over_udp(6081, b"\1\0\x65\x58" + bytes(8) + ethernet(PACKET)),
    "GRE": over_ip(47, b"\0\0\x08\0" + PACKET),
    "GRE with a key and a checksum": over_ip(47, b"\xa0\0\x65\x58" + bytes(8) + ethernet(PACKET)),
    "GRE over IPv6": over_ipv6(0, b"\x2f" + bytes(7) + b"\0\0\x08\0" + PACKET),
    "ERSPAN I": over_ip(47, b"\0\0\x88\xbe" + ethernet(PACKET)),
    "ERSPAN II": over_ip(47, b"\x10\0\x88\xbe\0\0\0\1\x10" + bytes(7) + ethernet(PACKET)),
    "ERSPAN III": over_ip(47, b"\x10\0\x22\xeb\0\0\0\1\x20" + bytes(11) + ethernet(PACKET)),
    "ERSPAN III, longer": over_ip(
        47, b"\0\0\x22\xeb\x20" + bytes(10) + b"\1" + bytes(8) + ethernet(PACKET)
    ),
    "IP in IP": over_ip(4, PACKET),
    "MPLS": ethernet(b"\0\1\0\x40\0\2\1\x40" + PACKET, 0x8847),
    "an MPLS wire": ethernet(b"\0\2\1\x40" + bytes(4) + ethernet(PACKET), 0x8847),
    "PPPoE": ethernet(b"\x11\0\0\1\0\0\0\x21" + PACKET, 0x8864),
    "GTP": over_udp(2152, b"\x34\xff" + bytes(9) + b"\x85\1\0\0\0" + PACKET),
    "TZSP": over_udp(37008, b"\1\0\0\1\0\x0a\1\7\1" + ethernet(PACKET)),
}


def capture(frames, link_type=1, writer=dpkt.pcap.Writer):
    writing = writer(file := io.BytesIO(), snaplen=65535, linktype=link_type)
    for number, frame in enumerate(frames):
        writing.writepkt(frame, number + 1)
    return file.getvalue()


def unwrap(data, size=10**7):
    """The ends and payload of all that may be RTP, from bytes that come so many at a time."""
    chunks, unwrapper = iter(pieces(data, size)), Unwrapper()
    records = Records(ByteStream(lambda _: next(chunks, b"")))
    found = [datagram for batch in records for datagram in unwrapper(batch)]
    return [(*ends_of(path), data) for _, path, kind, data in found if kind == RTP]


@pytest.mark.parametrize("name", TUNNELS)
def test_a_tunnel_is_unwrapped(name):
    assert unwrap(capture([TUNNELS[name]])) == [(CALLER, AGENT, PAYLOAD)]


@given(st.integers(1, 400), st.sampled_from(WRITERS))
def test_a_mixture_of_tunnels_is_unwrapped_however_it_is_cut(size, writer):
    found = unwrap(capture(TUNNELS.values(), writer=writer), size)
    assert found == [(CALLER, AGENT, PAYLOAD)] * len(TUNNELS)


@given(
    st.sampled_from(list(TUNNELS.values())),
    st.integers(1, 130),
    st.binary(max_size=3),
    st.booleans(),
)
def test_a_damaged_packet_costs_no_other(frame, at, junk, is_cut):
    damaged = frame[:at] + junk + frame[at + len(junk) :] * (not is_cut)
    found = unwrap(capture([damaged, TUNNELS["GRE"], damaged]))
    assert (CALLER, AGENT, PAYLOAD) in found


def test_ipv6_rtp_on_a_tunnels_port_and_fragments_in_any_order():
    udp, tunnel = PACKET[20:], vxlan(ethernet(PACKET))[34:]
    assert unwrap(capture([over_ipv6(17, udp)])) == [(("::", 4000), ("::", 5000), PAYLOAD)]
    assert unwrap(capture([over_udp(4789, PAYLOAD)]))[0][2] == PAYLOAD
    halves = [over_ip(17, tunnel[:96], mf=1), over_ip(17, tunnel[96:], offset=12)]
    assert unwrap(capture(halves)) == unwrap(capture(halves[::-1])) == [(CALLER, AGENT, PAYLOAD)]
    halves = [
        over_ipv6(44, b"\x11\0\0\1abcd" + udp[:96]),
        over_ipv6(44, b"\x11\0\0\x60abcd" + udp[96:]),
    ]
    assert [found[2] for found in unwrap(capture(halves))] == [PAYLOAD]


def block(kind, body):
    body += bytes(-len(body) % 4)
    return struct.pack("<2I", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)


def test_pcapng_may_have_several_link_types_and_one_that_is_not_read_is_named(tmp_path):
    heads = {
        1: ethernet(b""),
        113: bytes(14) + b"\x08\0",
        276: b"\x08" + bytes(19),
        0: b"\2\0\0\0",
        127: b"",
    }
    data = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    for number, (link_type, head) in enumerate(heads.items()):
        data += block(1, struct.pack("<HHI", link_type, 0, 0)) + block(5, bytes(12))
        frame = head + ip(rtp(number, 160 * number, bytes(160)))
        data += block(6, struct.pack("<5I", number, 0, 20_000 * number, *[len(frame)] * 2) + frame)
    (path := tmp_path / "c.pcapng").write_bytes(data)
    frames = read(path)
    assert (len(audio_of(frames)), notes_of(frames)) == (640, ["audio_dropped"])
    assert "link type 127" in frames[-1].message


def read(path, roles="", numbers=""):
    options = FeedOptions(
        roles=tuple(roles.split()), agent_numbers=AgentNumbers.parse(numbers.split())
    )
    open_path(path, options).run((frames := []).extend, threading.Event())
    return frames


def streams(frames):
    """Each one's call, role and seconds of audio."""
    sizes = dict.fromkeys((frame.stream for frame in frames), 0)
    for frame in frames:
        sizes[frame.stream] += len(frame.data) if isinstance(frame, Audio) else 0
    opens = [frame for frame in frames if isinstance(frame, Open)]
    return sorted(((f.call, f.role, round(sizes[f.stream] / 16000)) for f in opens), key=str)


TRUNK, PBX, PHONE = "192.0.2.1", "192.0.2.2", "192.0.2.3"


def leg(call_id, one, other, parties, start_s, end_s=None, xml=None):
    """The signalling of a call from one address to another."""

    def message(first, method, body="", kind=None, is_first=False):
        tag = "" if is_first else ";tag=b"
        lines = [
            first,
            f"i: {call_id}",
            f"f: <sip:{parties[0]}@h>;tag=a",
            f"t: <sip:{parties[1]}@h>{tag}",
        ]
        return "\r\n".join([*lines, f"CSeq: 1 {method}", f"c: {kind}", "", body]).encode()

    there, back = ((one[0], 5060), (other[0], 5060)), ((other[0], 5060), (one[0], 5060))
    kind, body = body_of(sdp(one, labels="1"), xml)
    return [
        (start_s, ip(message("INVITE sip:b SIP/2.0", "INVITE", body, kind, True), *there)),
        (start_s + 0.1, ip(message("SIP/2.0 200 OK", "INVITE", sdp(other)), *back)),
        *([(end_s, ip(message("BYE sip:b SIP/2.0", "BYE"), *there))] if end_s else []),
    ]


def sound(seed, duration_s=6):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, 8000 * duration_s)


def through_a_pbx(n=0, inner=None, inner_id="inner", transcodes=False, outer=("555", "800")):
    """The caller waits for two seconds, and then talks to an agent for four."""
    trunk, outside, inside, phone = [
        (host, 4000 + 1000 * place + 2 * n) for place, host in enumerate([TRUNK, PBX, PBX, PHONE])
    ]
    caller, agent, gain = sound(2 * n), sound(2 * n + 1), 0.9 if transcodes else 1
    packets = leg(f"outer{n}", trunk, outside, outer, 1, 8.1)
    packets += leg(f"{inner_id}{n}", inside, phone, inner or (outer[0], f"204{n}"), 3.5, 8.1)
    packets += flow(caller, trunk, outside) + flow(gain * agent, outside, trunk, 2.002, ssrc=2)
    packets += flow(gain * caller[16000:], inside, phone, 4.001, first=700, ssrc=3)
    return packets + flow(agent[16000:], phone, inside, 4, first=900, ssrc=4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transcodes": True},
        {"inner": ("pbx", "2040")},
        {"inner_id": "outer", "inner": ("555", "800"), "transcodes": True},
        {"outer": ("2040", "907700900123"), "inner": ("800", "+447700900123"), "transcodes": True},
    ],
    ids=[
        "relayed",
        "transcoded",
        "with other numbers",
        "with one Call-ID",
        "by the dialled number",
    ],
)
@pytest.mark.parametrize("roles", ["caller agent", ""])
def test_a_call_on_both_sides_of_a_pbx_counts_once(tmp_path, options, roles):
    packets = through_a_pbx(**options)
    if "outer" in options:  # it is passed on before it is answered
        packets[1] = (3.7, packets[1][1])
    frames = read(write(tmp_path / "c.pcap", packets), roles)
    assert streams(frames) == [("outer0", role, 6) for role in sorted(roles.split()) or [None] * 2]
    assert {frame.reason for frame in frames if isinstance(frame, Close)} == {"end_of_input"}


def test_calls_from_one_number_are_told_apart_by_their_audio_and_name_their_own_agents(tmp_path):
    packets = [packet for n in range(3) for packet in through_a_pbx(n)]
    frames = read(write(tmp_path / "c.pcap", packets), numbers="800 2???")
    assert streams(frames) == [(f"outer{n}", r, 6) for n in range(3) for r in ("agent", "caller")]
    tags = {f.stream: f.parameters for f in frames if isinstance(f, Open | Retag)}
    callers = {f.call: tags[f.stream] for f in frames if isinstance(f, Open) and f.role == "caller"}
    common = {"from": "555", "to": "800", "customer": "555"}
    assert callers == {f"outer{n}": common | {"agent": f"204{n}"} for n in range(3)}


def test_with_no_signalling_a_relayed_flow_counts_once(tmp_path):
    first = flow(sound(0), (TRUNK, 4000), (PBX, 5000), payload_type=0)
    second = flow(sound(0), (PBX, 6000), (PHONE, 7000), 2.05, 99, payload_type=0, ssrc=2)
    assert audio_of(read(write(tmp_path / "c.pcap", first + second))) == raw(sound(0), "ULAW")


@pytest.mark.parametrize("hosts", [(TRUNK, PBX), ("127.0.0.1", "127.0.0.1")])
def test_calls_that_only_have_the_same_sound_all_count(tmp_path, hosts):
    packets = []
    for n in range(3):
        one, other = (hosts[0], 4000 + 2 * n), (hosts[1], 5000 + 2 * n)
        signalling = leg(f"c{n}", one, other, ("555", "800"), 1)
        own_port = [(t, p[:20] + b"\x13\xc5" + p[22:]) for t, p in signalling[:1]] + signalling[1:]
        packets += own_port + flow(sound(0, 1), one, other) + flow(sound(0, 1), other, one)
    found = streams(read(write(tmp_path / "c.pcap", packets), "caller agent"))
    assert found == [(f"c{n}", role, 1) for n in range(3) for role in ("agent", "caller")]


def test_what_an_agent_hears_while_the_caller_is_on_hold_is_not_taken_for_the_caller(tmp_path):
    packets = [(t, p) for t, p in through_a_pbx() if t < 5 or p[12:16] != socket.inet_aton(TRUNK)]
    frames = read(write(tmp_path / "c.pcap", packets), "caller agent")
    assert streams(frames) == [("outer0", "agent", 6), ("outer0", "caller", 3)]


def voices(frames):
    """By each analysed stream's call, its seed for `sound` and its seconds."""
    sounds = {seed: raw(sound(seed), endian="BIG") for seed in range(4)}
    found = []
    for opened in [f for f in frames if isinstance(f, Open) and f.role == "caller"]:
        audio = audio_of([frame for frame in frames if frame.stream == opened.stream])
        seeds = [seed for seed, whole in sounds.items() if audio in whole]
        found.append((opened.call, *seeds, round(len(audio) / 16000)))
    return found


@pytest.mark.parametrize(
    ("outer", "inner", "roles", "expected"),
    [
        (("2040", "907700900123"), ("800", "+447700900123"), "caller agent", [("outer0", 1, 6)]),
        (("555", "800"), ("555", "2041"), "", [("outer0", 0, 4)]),
        (("2040", "601"), ("2040", "2041"), "", [("outer0", 1, 2)]),  # until a colleague is rung
        (("2040", "*552041"), ("2040", "*552041"), "", []),
    ],
    ids=["outbound", "the public number is not listed", "through a queue", "listening in"],
)
def test_a_number_on_any_leg_gives_the_roles_of_all(tmp_path, outer, inner, roles, expected):
    packets = through_a_pbx(outer=outer, inner=inner)
    frames = read(write(tmp_path / "c.pcap", packets), roles, "2000-2499")
    assert voices(frames) == expected


def test_an_agents_leg_that_outlasts_its_calls_is_none_of_them(tmp_path):
    inside, phone = (PBX, 6000), (PHONE, 7000)
    packets = leg("login", inside, phone, ("800", "2040"), 0)
    for n in range(2):
        ends, start_s = ((TRUNK, 4000 + 2 * n), (PBX, 5000 + 2 * n)), 10 * n + 2
        packets += leg(f"c{n}", *ends, (f"55{n}", "800"), start_s - 1, start_s + 6)
        packets += flow(sound(n), *ends, start_s)
        heard_by_agent = np.concatenate([sound(n), sound(3, 4)])
        packets += flow(heard_by_agent, inside, phone, start_s + 0.001, 500 * n)
    frames = read(write(tmp_path / "c.pcap", packets), numbers="800 2040")
    assert voices(frames) == [("c0", 0, 6), ("c1", 1, 6)]


def test_when_the_caller_has_gone_the_agents_leg_does_not_take_their_place(tmp_path):
    packets = [(t, p) for t, p in through_a_pbx() if t < 5 or p[12:16] != socket.inet_aton(TRUNK)]
    packets += leg("outer0", (TRUNK, 4000), (PBX, 5000), ("555", "800"), 0, 5)[2:]
    assert voices(read(write(tmp_path / "c.pcap", packets), "caller agent")) == [("outer0", 0, 3)]


def test_ringing_many_phones_does_not_hide_the_call(tmp_path):
    packets = through_a_pbx(transcodes=True)
    for n in range(30):
        packets += leg(f"ring{n}", (PBX, 9000 + n), (f"10.0.0.{n}", 4000), ("555", 2100 + n), 3)[:1]
    assert voices(read(write(tmp_path / "c.pcap", packets), "caller agent")) == [("outer0", 0, 6)]


@pytest.mark.parametrize("begins_in_mid_call", [False, True])
def test_numbers_find_the_customer_of_a_call_that_an_agent_dialled(tmp_path, begins_in_mid_call):
    signalling = leg("c", CALLER, AGENT, ("2042", "555"), 1)[begins_in_mid_call:]
    packets = signalling + flow(sound(0, 1)) + flow(sound(1, 2), AGENT, CALLER)
    frames = read(write(tmp_path / "c.pcap", packets), "caller agent", "2000-2499")
    assert streams(frames) == [("c", "agent", 1), ("c", "caller", 2)]


def test_siprec_in_a_capture_goes_by_its_metadata(tmp_path):
    xml = metadata("S1", [("sip:555@h", 1), ("sip:2042@h", None)])
    packets = leg("c", CALLER, AGENT, ("sbc", "srs"), 1, xml=xml) + flow(sound(0, 1))
    frames = read(write(tmp_path / "c.pcap", packets), numbers="2042")
    assert (streams(frames), frames[0].parameters["customer"]) == ([("S1", "caller", 1)], "555")


def other_traffic(n_packets, duration_s):
    rng = random.Random(0)
    for _ in range(n_packets):
        ends = [(f"10.0.0.{rng.randrange(4)}", rng.choice([53, 443, 4500, 40000])) for _ in "ab"]
        data = rng.choice([b"GET / HTTP/1.1\r\n", b"\x80\0", b""]) + rng.randbytes(
            rng.randrange(99)
        )
        yield rng.uniform(0, duration_s), ip(data, *ends, rng.choice([None, rng.getrandbits(32)]))


def test_a_piped_mirror_gives_the_files_utterances_and_alert(default, speech, call, tmp_path):
    packets = [*SET_UP, *flow(speech), *other_traffic(4000, 30)]
    tunnelled = [(time_s, vxlan(ethernet(packet))[14:]) for time_s, packet in packets]
    data = write(tmp_path / "c.pcap", tunnelled).read_bytes()
    events = listen("--model", "default", "--roles", "caller,agent", "--workers", 0, stdin=data)
    expected = analyse(default, call)
    assert (heard(events), kinds(events)) == (heard(expected), [])
    assert of_type(events, "alert")[0]["text"] == of_type(expected, "alert")[0]["text"]


@posix_only
def test_a_call_ends_while_its_pipe_stays_open_and_silent(tmp_path):
    packets = leg("c", CALLER, AGENT, ("555", "800"), 1, 3) + flow(sound(0, 1))
    late_s = time.time() - 1_700_000_000 - 3
    data = write(tmp_path / "c.pcap", [(t + late_s, packet) for t, packet in packets]).read_bytes()
    os.mkfifo(tmp_path / "pipe")
    source, frames, stop = open_path(tmp_path / "pipe", FeedOptions()), [], threading.Event()

    def take(more):
        frames.extend(more)
        if any(isinstance(frame, Close) for frame in more):
            stop.set()

    (reader := threading.Thread(target=source.run, args=(take, stop))).start()
    with open(tmp_path / "pipe", "wb", 0) as pipe:
        pipe.write(data + data[24:50])  # tcpdump without -U stops in mid-packet
        reader.join(20)
    assert (frames[-1].reason, len(audio_of(frames)), source.can_wait) == ("hangup", 16000, False)


def test_memory_is_flat_over_calls_that_end_fail_and_vanish(tmp_path, monkeypatch):
    monkeypatch.setattr(dialogs, "MOST_IDS", 50)
    packets, sizes = [], []
    for n in range(600):
        one, other, start_s = (f"10.1.{n // 200}.{n % 200}", 4000 + n), (PBX, 9000 + n), 40 * n
        signalling = leg(f"c{n}", one, other, (n, 800), start_s, start_s + 2)[: 1 + n % 3]
        packets += signalling + flow(np.zeros(640), one, other, start_s + 1) * bool(n % 3)

    def measure(frames):
        for frame in frames:
            if isinstance(frame, Open) and frame.call in ("c299", "c599"):
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])

    source = open_path(write(tmp_path / "c.pcap", packets), FeedOptions())
    tracemalloc.start()
    try:
        source.run(measure, threading.Event())
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 300 * 100


@linux_only
def test_real_tcpdump_on_every_interface(speech, tmp_path):
    """In a network of its own, so that it sees nothing else."""
    if subprocess.run([program("unshare"), "-n", "true"]).returncode:
        unavailable("a network namespace needs root")
    (tmp_path / "call.ulaw").write_bytes(raw(speech[:40000], "ULAW"))
    script = f"""{program("ip")} link set lo up; mkfifo said
        ({program("tcpdump")} -i any -U -w - 2>said & echo $! >pid; wait) | "$@" >events &
        exec 3<said; while read -r line <&3; do case $line in *listening*) break; esac; done
        {program("ffmpeg")} -v error -readrate 10 -f mulaw -ar 8000 -i call.ulaw -c copy \
            -rtpflags send_bye -f rtp rtp://127.0.0.1:4000
        for _ in $(seq 300); do grep -q stream_end events && break; sleep 0.1; done
        kill "$(cat pid)"; wait"""
    command = [*COMMAND, "listen", "--model", "classic", "--workers", "0"]
    subprocess.run(["unshare", "-n", "sh", "-c", script, "sh", *command], cwd=tmp_path, check=True)
    events = parse((tmp_path / "events").read_text())
    assert (events[-1]["duration"], events[-1]["reason"], kinds(events)) == (5, "bye", [])
    assert heard(events)
