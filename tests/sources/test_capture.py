import contextlib
import socket
import threading

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.errors import SourceError
from streamemo.sources.opening import open_path
from streamemo.sources.options import FeedOptions
from streamemo.sources.rtp.datagrams import Unwrapper
from streamemo.sources.rtp.signalling import Signalling
from tests.helpers import heard, listen, of_type, parse, pieces, raw, rtp, run

CALLER, AGENT = ("192.0.2.1", 4000), ("192.0.2.2", 5000)


def ip(payload, sender=CALLER, destination=AGENT):
    udp = dpkt.udp.UDP(sport=sender[1], dport=destination[1], ulen=8 + len(payload), data=payload)
    return bytes(
        dpkt.ip.IP(
            src=socket.inet_aton(sender[0]), dst=socket.inet_aton(destination[0]), p=17, data=udp
        )
    )


def sip(first_line, address):
    lines = [first_line, "i: call-1", "f: <sip:a@b>;tag=1", "", f"c=IN IP4 {address[0]}"]
    return "\r\n".join(
        [*lines, f"m=audio {address[1]} RTP/AVP 97", "a=rtpmap:97 L16/8000"]
    ).encode()


def write_call(path, samples, writer=dpkt.pcap.Writer):
    with path.open("wb") as file:
        capture = writer(file, snaplen=65535, linktype=101)
        capture.writepkt(ip(sip("INVITE sip:b SIP/2.0", CALLER)), 1)
        capture.writepkt(ip(sip("SIP/2.0 200 OK", AGENT), AGENT, CALLER), 1)
        for n, payload in enumerate(pieces(raw(samples, endian="BIG"), 320)):
            capture.writepkt(ip(rtp(n, 160 * n, payload, 97)), 2 + n / 50)
            capture.writepkt(ip(rtp(n, 160 * n, payload, 97), AGENT, CALLER), 2 + n / 50)
    return path


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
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


def test_a_cut_off_capture_gives_what_it_has_and_says_so(speech, tmp_path):
    data = write_call(tmp_path / "c.pcap", speech).read_bytes()
    (tmp_path / "c.pcap").write_bytes(data[: len(data) // 2])
    done = run("listen", tmp_path / "c.pcap", "--model", "classic")
    assert "cut" in done.stderr
    assert heard(parse(done.stdout))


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
        ("Asterisk_ZFONE_XLITE.pcap", [("mulaw", 15.8), ("mulaw", 11.46)], ["encrypted"] * 2),
        ("DTMFsipinfo.pcap", [], ["no_audio"]),
        ("sipp-dtmf_2833_1.pcap", [], ["no_audio"]),
    ],
)
def test_real_captures(data, name, streams, notices):
    events = listen(data / "pcap" / name)
    durations = {end["stream"]: end["duration"] for end in of_type(events, "stream_end")}
    found = [
        (s["codec"], pytest.approx(durations[s["stream"]], abs=0.03))
        for s in of_type(events, "stream_start")
    ]
    assert found == streams
    assert [notice["kind"] for notice in of_type(events, "notice")] == notices
    if name.startswith("sip-rtp") or notices:
        assert bool(heard(events)) != bool(notices)


def test_vlan_tags_ipv6_and_fragments_are_unwrapped():
    payload = bytes(range(200))
    assert Unwrapper(1)(bytes(12) + b"\x81\0\0\1\x08\0" + ip(payload) + b"pad")[1:] == (
        CALLER,
        AGENT,
        payload,
    )
    udp = ip(payload)[20:]
    v6 = dpkt.ip6.IP6(src=bytes(15) + b"\1", dst=bytes(15) + b"\2", nxt=17, plen=len(udp), data=udp)
    assert Unwrapper(101)(bytes(v6))[1:] == (("::1", 4000), ("::2", 5000), payload)
    unwrap, first, second = (
        Unwrapper(101),
        dpkt.ip.IP(p=17, data=udp[:96]),
        dpkt.ip.IP(p=17, data=udp[96:]),
    )
    first.mf, second.offset = 1, 12
    assert (unwrap(bytes(first)), unwrap(bytes(second))[3]) == (None, payload)


@given(
    st.integers(0, 3000),
    st.binary(min_size=1, max_size=8),
    st.sampled_from([dpkt.pcap.Writer, dpkt.pcapng.Writer]),
)
def test_any_damage_gives_frames_or_a_clear_error(tmp_path_factory, speech, at, junk, writer):
    path = write_call(tmp_path_factory.getbasetemp() / "damaged.pcap", speech[:800], writer)
    data, frames = path.read_bytes(), []
    path.write_bytes(data[: 4 + at] + junk + data[4 + at + len(junk) :])
    with contextlib.suppress(SourceError):
        open_path(path, FeedOptions()).run(frames.extend, threading.Event())
        assert frames


@given(st.text("mac=:/ \n\r019audioINP4rtpL16", max_size=80))
def test_any_sdp_leaves_the_static_types_usable(text):
    signalling = Signalling(FeedOptions())
    signalling.read(f"c=IN IP4 192.0.2.2\nm=audio 5000 RTP/AVP\na=rtpmap:96 {text}".encode())
    assert signalling.describe(CALLER, AGENT).payloads[8].name == "PCMA"
