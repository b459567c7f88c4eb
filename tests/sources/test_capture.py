import gzip
import socket
import threading

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.errors import SourceError
from streamemo.sources.capture.reassembly import Reassembler
from streamemo.sources.opening import open_path
from streamemo.sources.options import FeedOptions
from tests.helpers import (
    analyse,
    audio_of,
    heard,
    kinds,
    listen,
    notes_of,
    of_type,
    pieces,
    raw,
    roles_of,
    rtp,
)

CALLER, AGENT = ("192.0.2.1", 4000), ("192.0.2.2", 5000)
WRITERS = [dpkt.pcap.Writer, dpkt.pcapng.Writer]
INVITE, OK = "INVITE sip:b SIP/2.0", "SIP/2.0 200 OK"


def ip(payload, sender=CALLER, destination=AGENT, sequence=None):
    """UDP or, with a sequence number, TCP."""
    ports = {"sport": sender[1], "dport": destination[1], "data": payload}
    inner = dpkt.udp.UDP(ulen=8 + len(payload), **ports)
    if sequence is not None:
        inner = dpkt.tcp.TCP(seq=sequence, **ports)
    hosts = {"src": socket.inet_aton(sender[0]), "dst": socket.inet_aton(destination[0])}
    return bytes(dpkt.ip.IP(p=17 if sequence is None else 6, data=inner, **hosts))


def sdp(*addresses, labels=()):
    lines = [f"c=IN IP4 {addresses[0][0]}"] if addresses else []
    for n, (_, port) in enumerate(addresses):
        lines += [f"m=audio {port} RTP/AVP 97", "a=rtpmap:97 L16/8000"]
        lines += [f"a=label:{labels[n]}"] if labels else []
    return "".join(f"{line}\r\n" for line in lines)


def sip(first_line, body, asker="a", to=None):
    to = to or ("b" if first_line.startswith("SIP") else None)
    method = "INVITE" if first_line.startswith("SIP") else first_line.split()[0]
    headers = ["i: call-1", f"f: <sip:a@b>;tag={asker}", "t: <sip:b>" + f";tag={to}" * bool(to)]
    return "\r\n".join(
        [first_line, *headers, f"CSeq: 1 {method}", f"l: {len(body)}", "", body]
    ).encode()


def there(message, time_s=1, sequence=None):
    return time_s, ip(message, (CALLER[0], 5060), (AGENT[0], 5060), sequence)


def back(message, time_s=1.1, sequence=None):
    return time_s, ip(message, (AGENT[0], 5060), (CALLER[0], 5060), sequence)


def flow(samples, sender=CALLER, destination=AGENT, start_s=2, first=0, payload_type=97, **fields):
    data, size = (raw(samples, endian="BIG"), 320) if payload_type else (raw(samples, "ULAW"), 160)
    return [
        (
            start_s + n / 50,
            ip(
                rtp(first + n, round(8000 * start_s) + 160 * n, payload, payload_type, **fields),
                sender,
                destination,
            ),
        )
        for n, payload in enumerate(pieces(data, size))
    ]


def write(path, packets, writer=dpkt.pcap.Writer):
    with path.open("wb") as file:
        capture = writer(file, snaplen=65535, linktype=101)
        for time_s, packet in sorted(packets, key=lambda pair: pair[0]):
            capture.writepkt(packet, 1_700_000_000 + time_s)
    return path


OFFER, ANSWER = sip(INVITE, sdp(CALLER)), sip(OK, sdp(AGENT))
SET_UP = [there(OFFER), back(ANSWER)]


def write_call(path, samples, writer=dpkt.pcap.Writer):
    return write(path, SET_UP + flow(samples) + flow(samples, AGENT, CALLER), writer)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_capture_gives_the_files_utterances_with_its_sdp_call_and_roles(
    speech, call, tmp_path, writer
):
    events = listen(write_call(tmp_path / "c.cap", speech, writer), "--roles", "caller,agent")
    starts = of_type(events, "stream_start")
    assert [(s["call"], s["role"], s["analysed"]) for s in starts] == [
        ("call-1", "caller", True),
        ("call-1", "agent", False),
    ]
    assert CALLER[0] in starts[0]["stream"]
    assert heard(events) == heard(listen(call))


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("spoil", "length_s", "notices"),
    [
        (gzip.compress, 10, []),
        (lambda data: data[: len(data) // 2 + 1], 5, ["truncated"]),
        (lambda data: gzip.compress(data, 0)[: len(data) // 2], 5, ["truncated"]),
        (lambda data: data[:100_000] + bytes(9000) + data[109_000:], 10, ["truncated"]),
        (lambda data: data[:100_000] + b"\xee" * 9000 + data[109_000:], 10, ["truncated"]),
        (lambda data: data[:100_000] + data[100_501:], 10, ["truncated"]),
    ],
    ids=["gzipped", "cut off", "gzipped and cut off", "zeros", "junk", "a piece missing"],
)
def test_a_capture_gives_what_it_has_and_says_if_that_is_not_all(
    classic, speech, tmp_path, writer, spoil, length_s, notices
):
    path = write_call(tmp_path / "c.pcap", speech[:80000], writer)
    path.write_bytes(spoil(path.read_bytes()))
    events = analyse(classic, path, roles="caller,agent")
    assert (roles_of(events), kinds(events)) == ([("caller", True), ("agent", False)], notices)
    assert events[-1]["duration"] == pytest.approx(length_s, abs=0.1)


def in_segments(send, message, time_s, order):
    cut = list(enumerate(pieces(message, len(message) // 3 + 1)))
    size = len(cut[0][1])
    return [send(cut[n][1], time_s + k / 1000, 7 + n * size) for k, n in enumerate(order)]


H248 = ip(b"!/1 <mgc> T=1{R{\r\n" + sdp(AGENT).encode(), ("192.0.2.8", 2944), ("192.0.2.9", 2944))
REINVITE = [
    back(sip(INVITE, sdp(AGENT), "b", "a"), 1.5),
    there(sip(OK, sdp(CALLER), "b", "a"), 1.6),
]
PRIVATE, PUBLIC = ("10.0.0.5", CALLER[1]), ("203.0.113.9", AGENT[1])
BEHIND_NAT = [sip(INVITE, sdp(PRIVATE)), sip(OK, sdp(PUBLIC))]
SIGNALLING = {
    "TCP in pieces": in_segments(there, OFFER, 1, [0, 1, 2])
    + in_segments(back, ANSWER, 1.1, [0, 1, 2]),
    "TCP out of order": in_segments(there, OFFER, 1, [2, 0, 0, 1])
    + in_segments(back, ANSWER, 1.1, [1, 2, 0, 1]),
    "a re-INVITE by the agent": SET_UP + REINVITE,
    "from the ringing on": [back(sip("SIP/2.0 180 Ringing", ""), 1), back(ANSWER)],
    "a late offer": [
        there(sip(INVITE, "")),
        back(ANSWER),
        there(sip("ACK sip:b SIP/2.0", sdp(CALLER), to="b"), 1.2),
    ],
    "an offer of two lines": [
        there(sip(INVITE, sdp((CALLER[0], 4008), CALLER))),
        back(sip(OK, sdp((AGENT[0], 0), AGENT))),
    ],
    "H.248": [*SET_UP, (1.5, H248)],
    "NAT on both sides": [there(BEHIND_NAT[0]), back(BEHIND_NAT[1])],
    "NAT, through a proxy": [
        (1, ip(message, ("192.0.2.8", 5060), ("192.0.2.9", 5060))) for message in BEHIND_NAT
    ],
}


def sides(events):
    """Each stream's sender, call and role, and whether it is analysed."""
    return sorted(
        (s["stream"].split(">")[0].split(":", 1)[1], s.get("call"), s.get("role"), s["analysed"])
        for s in of_type(events, "stream_start")
    )


@pytest.mark.parametrize("name", SIGNALLING)
@pytest.mark.parametrize(("roles", "second"), [("caller,agent", "agent"), ("caller", None)])
def test_the_side_that_dialled_has_the_first_role(classic, speech, tmp_path, name, roles, second):
    packets = SIGNALLING[name] + flow(speech[:4000]) + flow(speech[:4000], AGENT, CALLER)
    events = analyse(classic, write(tmp_path / "c.pcap", packets), roles=roles)
    assert sides(events) == [
        ("192.0.2.1:4000", "call-1", "caller", True),
        ("192.0.2.2:5000", "call-1", second, False),
    ]
    assert kinds(events) == []


@pytest.mark.parametrize("signalling", [REINVITE, [back(ANSWER)], []])
@pytest.mark.parametrize("roles", ["caller,agent", "caller", ""])
def test_where_a_capture_cannot_tell_it_says_so(classic, speech, tmp_path, signalling, roles):
    flows = flow(speech[:4000], payload_type=0) + flow(
        speech[:4000], AGENT, CALLER, 2.3, payload_type=0
    )
    events = analyse(classic, write(tmp_path / "c.pcap", signalling + flows), roles=roles)
    assert [side[2:] for side in sides(events)] == [(None, not roles)] * 2
    assert sorted(kinds(events)) == ["roles_unknown"] + ["unknown_role"] * 2 * bool(roles)


@pytest.mark.parametrize(
    ("labels", "roles"),
    [
        ("12", ["caller", "agent"]),
        ("21", ["agent", "caller"]),
        ("", [None] * 2),
        (["caller", "callee"], ["caller", "agent"]),
        (["customer", "agent"], [None] * 2),
    ],
)
def test_siprec_goes_by_label(classic, speech, tmp_path, labels, roles):
    ours, theirs = [CALLER, (CALLER[0], 4002)], [AGENT, (AGENT[0], 5002)]
    packets = [there(sip(INVITE, sdp(*ours, labels=labels))), back(sip(OK, sdp(*theirs)))]
    packets += flow(speech[:4000]) + flow(speech[:4000], ours[1], theirs[1])
    events = analyse(classic, write(tmp_path / "c.pcap", packets), roles="caller,agent")
    assert [side[2:] for side in sides(events)] == [(role, role == "caller") for role in roles]


@pytest.mark.parametrize(
    "after", [{"first": 800}, {"ssrc": 2}, {"ssrc": 2, "sender": (CALLER[0], 4010)}]
)
def test_a_long_hold_is_within_one_stream(classic, speech, tmp_path, after):
    packets = SET_UP + flow(speech[:128000]) + flow(speech[128000:], start_s=118, **after)
    events = analyse(classic, write(tmp_path / "c.pcap", packets), roles="caller,agent")
    (end,) = of_type(events, "stream_end")
    assert (end["duration"], end["lost_packets"]) == (pytest.approx(100 + len(speech) / 8000), 0)


def test_a_later_call_with_the_same_id_and_ports_is_another_call(classic, speech, tmp_path):
    first = [*SET_UP, *flow(speech[:8000]), there(sip("BYE sip:b SIP/2.0", "", to="b"), 3)]
    packets = first + [(time_s + 5, packet) for time_s, packet in first]
    ends = of_type(analyse(classic, write(tmp_path / "c.pcap", packets)), "stream_end")
    assert [(end["call"], end["duration"]) for end in ends] == [("call-1", 1), ("call-1#2", 1)]


@given(st.integers(0, 2**32 - 1), st.integers(1, 200), st.randoms(use_true_random=False))
def test_sip_over_tcp_is_whole_however_it_is_cut_repeated_and_shuffled(first, size, rng):
    segments = [(first + n * size, piece) for n, piece in enumerate(pieces(OFFER + ANSWER, size))]
    arrivals = [(n + rng.uniform(0, 3), segment) for n, segment in enumerate(segments)]
    arrivals += [(time_s + 0.5, segment) for time_s, segment in rng.sample(arrivals, 1)]
    reassembler = Reassembler()
    found = {m for _, (n, data) in sorted(arrivals) for m in reassembler.feed((), n % 2**32, data)}
    assert found == {OFFER, ANSWER}


def test_asterisks_type_10_is_what_its_mu_law_is(classic, data):
    found = [analyse(classic, data(f"asterisk/ari-rtp-{n}.pcap")) for n in ("slin-pt10", "ulaw")]
    assert [(e[0]["sample_rate"], round(e[-1]["duration"]), len(heard(e))) for e in found] == [
        (8000, 19, 7)
    ] * 2


@pytest.mark.parametrize(
    ("name", "streams", "notices"),
    [
        ("sip-rtp-g711.pcap", [("mulaw", 8.5), ("alaw", 8.28)], []),
        ("sip-rtp-g722.pcap", [("g722", 8.5)], []),
        ("sip-rtp-g729a.pcap", [("g729", 8.5)], []),
        ("sip-rtp-gsm.pcap", [("gsm", 8.5)], []),
        ("sip-rtp-opus.pcap", [("opus", 8.5)], []),
        ("sipp-g711a.pcap", [("alaw", 7.08)], []),
        ("b2bua-asterisk.pcapng", [("mulaw", 7.1)], []),
        (
            "Asterisk_ZFONE_XLITE.pcap",
            [("mulaw", 15.8), ("mulaw", 11.46)],
            ["encrypted", "roles_unknown", "encrypted"],
        ),
        ("DTMFsipinfo.pcap", [], ["no_audio"]),
        ("sipp-dtmf_2833_1.pcap", [], ["no_audio"]),
    ],
)
def test_real_captures(data, name, streams, notices):
    events = listen(data("pcap") / name)
    durations = {end["stream"]: end["duration"] for end in of_type(events, "stream_end")}
    found = [
        (s["codec"], pytest.approx(durations[s["stream"]], abs=0.03))
        for s in of_type(events, "stream_start")
    ]
    assert found == streams
    assert [notice["kind"] for notice in of_type(events, "notice")] == notices
    if name.startswith("sip-rtp") or notices:
        assert bool(heard(events)) != bool(notices)


@given(st.integers(1000, 15000), st.binary(min_size=1, max_size=8), st.sampled_from(WRITERS))
def test_damage_costs_only_the_packets_beside_it(tmp_path_factory, speech, at, junk, writer):
    path = write(
        tmp_path_factory.getbasetemp() / "damaged.pcap", SET_UP + flow(speech[:8000]), writer
    )
    data, frames = path.read_bytes(), []
    path.write_bytes(data[:at] + junk + data[at + len(junk) :])
    open_path(path, FeedOptions()).run(frames.extend, threading.Event())
    assert len(audio_of(frames)) >= 45 * 320
    assert audio_of(frames).endswith(raw(speech[7840:8000], endian="BIG"))


@given(st.integers(4, 100), st.binary(min_size=1, max_size=8), st.sampled_from(WRITERS))
def test_a_damaged_header_gives_audio_or_its_cause(tmp_path_factory, speech, at, junk, writer):
    path = write(
        tmp_path_factory.getbasetemp() / "header.pcap", flow(speech[:800], payload_type=0), writer
    )
    data, frames, said = path.read_bytes(), [], ""
    path.write_bytes(data[:at] + junk + data[at + len(junk) :])
    try:
        open_path(path, FeedOptions()).run(frames.extend, threading.Event())
    except SourceError as error:
        said = str(error)
    assert (
        len(audio_of(frames)) >= 640
        or "truncated" in notes_of(frames)
        or "no_audio" in notes_of(frames)
        or "link type" in said
        or "header is" in said
    )
