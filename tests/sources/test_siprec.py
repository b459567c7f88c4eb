"""The recording server, on real sockets."""

import base64
import contextlib
import socket
import ssl
import subprocess
import threading
import time

import psutil
import pylibsrtp
import pytest

from streamemo.errors import SourceError
from streamemo.sources.access import Access, parse_networks
from streamemo.sources.frames import Audio, Close, Note, Open, Retag
from streamemo.sources.opening import open_source
from streamemo.sources.options import FeedOptions
from streamemo.sources.sip.parties import AgentNumbers
from streamemo.sources.siprec import user_agent
from tests.helpers import (
    analyse,
    audio_of,
    bye,
    certificate,
    free_port,
    heard,
    kinds,
    linux_only,
    notes_of,
    of_type,
    pieces,
    posix_only,
    program,
    raw,
    rtp_stream,
    wait_until,
)
from tests.siprec_sender import AGENT, CUSTOMER, Session, Trunk, audio_line, metadata, offer

pytestmark = posix_only
ROLES = ("caller", "agent")
SOUND = bytes(range(160)) * 20


class Server:
    """The source alone, in a thread."""

    def __init__(self, url="siprec://:0", **options):
        self.source, self.frames = open_source(url, FeedOptions(**{"roles": ROLES} | options)), []
        self.port, self._stop = int(self.source.name.rpartition(":")[2]), threading.Event()
        self._thread = threading.Thread(
            target=self.source.run, args=(self.frames.extend, self._stop)
        )
        self._thread.start()
        self.sender = socket.socket(type=socket.SOCK_DGRAM)
        self.sender.bind(("127.0.0.1", 0))

    def session(self, *arguments, **options):
        return Session(Trunk(self.port, *arguments, **options))

    def send(self, port, packets=None, sender=None, **fields):
        for packet in packets or rtp_stream(SOUND, ssrc=fields.pop("ssrc", port), **fields):
            (sender or self.sender).sendto(packet, ("127.0.0.1", port))

    def wait_for(self, kind, n=1):
        return wait_until(lambda: len(found := self.of(kind)) >= n and found)

    def of(self, kind):
        return [frame for frame in self.frames if isinstance(frame, kind)]

    def streams(self):
        """Each one's role, its bytes of audio and why it ended."""
        reasons = {frame.stream: frame.reason for frame in self.of(Close)}
        return sorted(
            (
                opened.role,
                sum(len(f.data) for f in self.of(Audio) if f.stream == opened.stream),
                reasons.get(opened.stream),
            )
            for opened in self.of(Open)
        )

    def stop(self):
        self._stop.set()
        self._thread.join()


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            stack.callback((server := Server(*arguments, **options)).stop)
            return server

        yield start


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    cert, key = certificate(tmp_path_factory.mktemp("tls"))
    return cert, key, ssl.create_default_context(cafile=cert)


def bound_ports():
    return {each.laddr.port for each in psutil.Process().net_connections("udp")}


def srtp(packets, key, profile=pylibsrtp.Policy.SRTP_PROFILE_AES128_CM_SHA1_80):
    policy = pylibsrtp.Policy(key, pylibsrtp.Policy.SSRC_ANY_OUTBOUND, srtp_profile=profile)
    return list(map(pylibsrtp.Session(policy).protect, packets))


def crypto(key, suite="AES_CM_128_HMAC_SHA1_80", more="", tag=1):
    return f"crypto:{tag} {suite} inline:{base64.b64encode(key).decode()}{more}"


def test_every_transport_gives_the_files_utterances_and_alert(listener, tls, default, call, speech):
    flags = "--model default --workers 1 --agent-numbers 2000-2499"
    server = listener(
        "siprec://:0?site=leeds", *flags.split(), "--tls-cert", tls[0], "--tls-key", tls[1]
    )
    expected, key = analyse(default, call), bytes(range(30))
    for n, transport in enumerate(["udp", "tcp", "tls"], 1):
        session = Session(Trunk(server.port, transport, tls[2] if transport == "tls" else None))
        packets, lines = rtp_stream(raw(speech, "ULAW"), sequence=65000), []
        if transport == "tls":
            lines = [audio_line(n, 9, "sendonly", "RTP/SAVP 0", crypto(key)) for n in (1, 2)]
            packets = srtp(packets, key)
        reply = session.invite(offer(*lines), metadata(transport, [(AGENT, 1), (CUSTOMER, 2)]))
        assert f"transport={transport}>;+sip.srs" in reply.header("Contact")
        server.send(packets, reply.ports[1])
        assert session.ask("BYE").status == 200
        server.wait_for("stream_end", n, reason="hangup")
        events = [event for event in server.events if event.get("call") == transport]
        assert heard(events) == heard(expected)
        (alert,) = of_type(events, "alert")
        assert alert["text"] == of_type(expected, "alert")[0]["text"]
        parties = {"from": "2042", "to": "+447700900123", "customer": "+447700900123"}
        assert alert["tags"] == parties | {"agent": "2042", "site": "leeds"}
    assert kinds(server.stop()) == []
    assert base64.b64encode(key).decode() not in str(server.events)


SIPP_HEADERS = """sip:srs@[remote_ip]:[remote_port] SIP/2.0
Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
From: <sip:sbc@[local_ip]>;tag=[call_number]
Max-Forwards: 70
To: <sip:srs@[remote_ip]>[peer_tag_param]
Call-ID: [call_id]
Contact: <sip:sbc@[local_ip]:[local_port]>;+sip.src"""
SIPP_SCENARIO = f"""<?xml version="1.0"?><scenario name="siprec">
<send retrans="500"><![CDATA[
INVITE {SIPP_HEADERS}
CSeq: 1 INVITE
Require: siprec
Content-Type: multipart/mixed;boundary=b
Content-Length: [len]

--b
Content-Type: application/sdp

{offer(audio_line(1, "[rtpstream_audio_port]"), audio_line(2)).replace("\r", "")}
--b
Content-Type: application/rs-metadata+xml

{metadata("by-sipp")}
--b--
]]></send>
<recv response="100" optional="true"/><recv response="200" rrs="true"/>
<send><![CDATA[
ACK {SIPP_HEADERS.replace("sip:srs@[remote_ip]:[remote_port]", "[next_url]")}
[routes]
CSeq: 1 ACK
Content-Length: 0

]]></send>
<nop><action><exec rtp_stream="call.ulaw,1,0"/></action></nop><pause milliseconds="1300"/>
<send retrans="500"><![CDATA[
BYE {SIPP_HEADERS.replace("sip:srs@[remote_ip]:[remote_port]", "[next_url]")}
[routes]
CSeq: 2 BYE
Content-Length: 0

]]></send>
<recv response="200"/></scenario>"""


def sipp(folder, port, transport="u1"):
    (folder / "call.ulaw").write_bytes(SOUND[:160] * 50)
    (folder / "siprec.xml").write_text(SIPP_SCENARIO)
    flags = f"-sf siprec.xml -m 1 -nostdin -t {transport} -p {free_port()} -mp {free_port()}"
    flags += " -i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -bind_local -timeout 20 -timeout_error"
    command = [program("sipp"), *flags.split(), f"127.0.0.1:{port}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("transport", ["u1", "t1"])
def test_sipp_records_a_call(serve, tmp_path, transport):
    server = serve()
    sipp(tmp_path, server.port, transport)
    server.wait_for(Close)
    assert server.streams() == [("caller", pytest.approx(8000, abs=320), "hangup")]
    assert (server.of(Open)[0].call, server.of(Note)) == ("by-sipp", [])


def test_the_answer_takes_what_can_be_decoded_and_refuses_the_rest(serve):
    server = serve()
    amr = "rtpmap:96 AMR-WB/16000", "fmtp:96 octet-align=1", "rtpmap:97 EVS/16000"
    lines = [
        audio_line(1, 9, "sendonly", "RTP/AVP 97 96 8 4 101", *amr),
        "m=video 9 RTP/AVP 99\r\na=label:5",
        audio_line(2, 9, "inactive"),
    ]
    reply = server.session().invite(offer(*lines))
    first, _, second = reply.ports
    assert reply.text.partition("t=0 0\r\n")[2].split("\r\n") == [
        f"m=audio {first} RTP/AVP 96 8 101",
        *("a=rtpmap:101 telephone-event/8000", f"a={amr[0]}", f"a={amr[1]}", "a=label:1"),
        *("a=recvonly", "m=video 0 RTP/AVP 99", f"m=audio {second} RTP/AVP 0 8 101"),
        *("a=rtpmap:101 telephone-event/8000", "a=label:2", "a=inactive", ""),
    ]
    assert (first % 2, second % 2, "c=IN IP4 127.0.0.1" in reply.text) == (0, 0, True)


@pytest.mark.parametrize(
    ("method", "options", "status", "notice"),
    [
        ("OPTIONS", {}, 200, None),
        ("REGISTER", {}, 405, None),
        ("BYE", {}, 481, None),
        ("CANCEL", {}, 481, None),
        ("UPDATE", {"xml": metadata()}, 481, None),
        ("INVITE", {"sdp": offer(), "headers": ["Require: siprec, x"]}, 420, "requires x"),
        ("INVITE", {"sdp": offer(audio_line(1, 9, "sendrecv")), "headers": []}, 403, "ordinary"),
        ("INVITE", {"xml": metadata()}, 488, "no audio"),
        ("INVITE", {"sdp": offer(audio_line(1, 9, "sendonly", "RTP/AVP 4"))}, 488, "PCMU"),
        ("INVITE", {"sdp": offer(audio_line(1, 9, "sendonly", "RTP/SAVP 0"))}, 488, "SRTP key"),
        ("INVITE", {"sdp": offer(*map(audio_line, range(40)))}, 488, "32 streams"),
    ],
)
def test_a_request_that_starts_nothing_is_answered_and_takes_no_port(
    serve, method, options, status, notice
):
    server = serve()
    session = server.session()
    before = bound_ports()
    assert session.ask(method, **options).status == status
    assert bound_ports() <= before
    assert notice is None or notice in server.wait_for(Note)[0].message


def test_a_repeated_request_gets_the_same_reply_and_a_reply_is_repeated_until_its_ack(serve):
    session = serve().session()
    trunk, invite = session.trunk, session.message("INVITE", offer(), metadata())
    trunk.socket.send(invite)
    trunk.socket.send(invite)
    first = trunk.reply()
    assert [trunk.reply(), trunk.reply()] == [first, first]
    session.to = first.header("To")
    session.send("ACK")
    session.ask("OPTIONS")
    trunk.socket.settimeout(1.3)
    with pytest.raises(TimeoutError):
        trunk.reply()
    session.number -= 2
    assert session.ask("UPDATE", via="SIP/2.0/UDP other.example").status == 500


def test_cancel_frees_the_ports_of_a_call_that_was_not_acknowledged(serve):
    session = serve().session()
    session.send("INVITE", offer(), metadata())
    answer = session.trunk.reply()
    assert set(answer.ports) <= bound_ports()
    assert session.ask("CANCEL").status == 200
    assert not set(answer.ports) & bound_ports()
    session.to = answer.header("To")
    assert session.ask("BYE").status == 200


def test_a_reply_goes_only_to_the_host_that_asked(serve):
    server = serve()
    session, other = server.session(), Trunk(server.port)
    session.send("OPTIONS", via=f"SIP/2.0/UDP {other.address}")
    assert other.reply().status == 200
    own_port = session.trunk.address.partition(":")[2]
    reply = session.ask("OPTIONS", via=f"SIP/2.0/UDP {other.address};rport")
    assert f";received=127.0.0.1;rport={own_port};branch" in reply.header("Via")
    assert session.ask("OPTIONS", via="SIP/2.0/UDP 127.0.0.9:5060").status == 200


@linux_only
def test_strangers_get_nothing_and_their_audio_is_not_heard(serve):
    server = serve(access=Access(parse_networks(["127.0.0.1"])))
    stranger = server.session(host="127.0.0.2")
    stranger.send("INVITE", offer(), metadata())
    with pytest.raises(ConnectionError):
        server.session("tcp", host="127.0.0.2").invite()
    session = server.session()
    server.send(session.invite().ports[0], sender=stranger.trunk.socket)
    session.ask("BYE")
    stranger.trunk.socket.settimeout(0.1)
    with pytest.raises(TimeoutError):
        stranger.trunk.reply()
    wait_until(lambda: any("refused RTP" in note.message for note in server.of(Note)))
    assert (set(notes_of(server.frames)), server.streams()) == ({"refused"}, [])


def test_it_will_not_serve_other_machines_unguarded():
    with pytest.raises(SourceError, match="add --allow"):
        open_source("siprec://0.0.0.0:0", FeedOptions())


def test_tls_alone_takes_nothing_plain_and_plain_says_that_tls_needs_a_certificate(serve, tls):
    server, plain = serve("siprecs://:0", access=Access(tls_cert=tls[0], tls_key=tls[1])), serve()
    assert server.session("tls", tls[2]).invite().status == 200
    assert server.port not in bound_ports()
    with pytest.raises((ConnectionError, UnicodeError)):
        server.session("tcp").invite()
    with pytest.raises((ConnectionError, ssl.SSLError)):
        plain.session("tls", tls[2])
    assert "--tls-cert" in plain.wait_for(Note)[0].message


def test_tcp_may_be_cut_anywhere_and_a_call_outlives_its_connection(serve):
    server = serve()
    session = server.session("tcp")
    xml = metadata("Zoë")
    for piece in pieces(b"\r\n\r\n" + session.message("INVITE", offer(), xml), 97):
        session.trunk.socket.send(piece)
        time.sleep(0.006)
    reply = session.trunk.reply()
    session.trunk.socket.close()
    server.send(reply.ports[0])
    session.trunk, session.to = Trunk(server.port, "tcp"), reply.header("To")
    session.trunk.socket.send(session.message("ACK") + session.message("BYE"))
    session.trunk.socket.close()
    server.wait_for(Close)
    assert (server.streams(), server.of(Open)[0].call) == ([("caller", 3200, "hangup")], "Zoë")


@pytest.mark.parametrize("limit", ["ports", "streams"])
def test_past_a_limit_it_answers_503_until_there_is_room(serve, limit, monkeypatch):
    first = 20_000 + free_port() % 1000 * 2
    options = {"rtp_ports": range(first, first + 10)} if limit == "ports" else {"max_streams": 2}
    server = serve(**options)
    sessions = [server.session() for _ in range(3)]
    before = bound_ports()
    assert [session.invite().status for session in sessions] == [200, 200, 503]
    assert len(bound_ports() - before) == 8
    assert server.session().ask("OPTIONS").status == 503
    assert (server.wait_for(Note)[0].kind, server.source.is_full) == ("stream_limit", True)
    monkeypatch.setattr(user_agent, "FULL_S", 0)
    wait_until(lambda: server.session().ask("OPTIONS").status == 200)
    sessions[0].ask("BYE")
    assert sessions[2].invite().status == 200


HOLDS = {
    "by SDP": {"sdp": offer(audio_line(1, 9, "inactive"), audio_line(2, 9, "inactive"))},
    "by address": {"sdp": offer(host="0.0.0.0")},
    "by metadata": {"xml": metadata(senders=[(CUSTOMER, None)], mode="partial")},
}


@pytest.mark.parametrize("name", HOLDS)
def test_a_hold_longer_than_the_idle_timeout_is_within_one_stream(serve, name):
    server = serve(idle_s=0.5)
    session = server.session()
    ports = session.invite().ports
    server.send(ports[0])
    assert session.ask("UPDATE", **HOLDS[name]).status == 200
    time.sleep(2.4)
    assert session.invite().ports == ports
    server.send(ports[0], ssrc=7)
    session.ask("BYE")
    server.wait_for(Close)
    assert (server.streams(), server.of(Note)) == ([("caller", 6400, "hangup")], [])


@pytest.mark.parametrize("label", [2, 3])
def test_a_transfer_keeps_the_callers_stream_and_names_the_new_agent(serve, label):
    server = serve(roles=(), agent_numbers=AgentNumbers.parse(["2???"]))
    session = server.session()
    before = session.invite().ports
    for port in before:
        server.send(port)
    server.wait_for(Open, 2)
    lines = [audio_line(1), audio_line(2, 9 * (label == 2)), *[audio_line(3)] * (label == 3)]
    xml = metadata("a later id", [(CUSTOMER, 1), ("sip:2077@pbx.example", label)])
    after = session.invite(offer(*lines), xml).ports
    assert (after[0], before[1] in bound_ports()) == (before[0], label == 2)
    server.send(after[0], sequence=20, timestamp=3200)
    server.send(after[-1], ssrc=7)
    session.ask("BYE")
    server.wait_for(Close, 3)
    assert [stream[:2] for stream in server.streams()] == [*[("agent", 3200)] * 2, ("caller", 6400)]
    assert {opened.call for opened in server.of(Open)} == {session.id}
    (caller,) = [opened for opened in server.of(Open) if opened.role == "caller"]
    changes = [f.parameters["agent"] for f in server.of(Retag) if f.stream == caller.stream]
    assert (caller.parameters["agent"], changes) == ("2042", ["2077"])


def test_an_agent_who_takes_over_the_callers_stream_is_not_analysed(serve):
    server = serve()
    session = server.session()
    port = session.invite().ports[0]
    server.send(port)
    server.wait_for(Open)
    session.ask("UPDATE", xml=metadata(senders=[(AGENT, 1), (CUSTOMER, 2)]))
    server.send(port, sequence=20, timestamp=3200)
    session.ask("BYE")
    server.wait_for(Close, 2)
    assert server.streams() == [("agent", 3200, "hangup"), ("caller", 3200, "role_changed")]


def test_a_sender_that_vanishes_gives_its_ports_back(serve):
    server = serve(idle_s=0.3)
    session = server.session()
    ports = session.invite().ports
    server.send(ports[0])
    wait_until(lambda: "idle" in notes_of(server.frames))
    assert not {*ports, ports[0] + 1} & bound_ports()
    assert server.streams() == [("caller", 3200, "idle")]
    assert session.ask("UPDATE").status == 481


def test_rtcp_keeps_a_silent_call_and_audio_that_never_comes_gets_a_notice(serve):
    server = serve(idle_s=0.3)
    session = server.session()
    ports = session.invite().ports
    server.send(ports[1])
    for _ in range(30):
        server.send(ports[1] + 1, [bye(0)[:8]])
        time.sleep(0.05)
    assert session.ask("UPDATE").status == 200
    (note,) = server.of(Note)
    assert f"no RTP has come to UDP port {ports[0]}" in note.message


def test_a_session_timer_is_agreed_only_if_the_sender_refreshes_and_ends_a_dead_hold(serve):
    server = serve()
    for headers in (["Session-Expires: 90"], ["Supported: timer", "x: 90;refresher=uas"]):
        assert server.session().invite(headers=headers).header("Session-Expires") is None
    session, timer = server.session(), ["Supported: timer", "Session-Expires: 1"]
    first = session.invite(**HOLDS["by SDP"], headers=timer)
    assert first.header("Session-Expires") == "1;refresher=uac"
    assert first.header("Require") == "timer"
    refreshed = session.invite(**HOLDS["by SDP"], headers=timer)
    assert refreshed.text.partition("v=0")[2] == first.text.partition("v=0")[2]
    assert "session timer" in server.wait_for(Note)[0].message
    assert not set(first.ports) & bound_ports()


def test_an_earlier_calls_sender_is_not_heard_once_the_named_one_has_sent(serve):
    server = serve()
    session = server.session()
    port = session.invite(
        offer(audio_line(1, server.sender.getsockname()[1]), audio_line(2))
    ).ports[0]
    server.send(port)
    server.send(port, sender=socket.socket(type=socket.SOCK_DGRAM), ssrc=7)
    session.ask("BYE")
    server.wait_for(Close)
    assert server.streams() == [("caller", 3200, "hangup")]
    assert set(notes_of(server.frames)) == {"refused"}


@pytest.mark.parametrize(
    ("suite", "profile", "n_bytes", "more"),
    [
        ("AES_CM_128_HMAC_SHA1_32", "AES128_CM_SHA1_32", 30, "|2^31"),
        ("AES_CM_128_HMAC_SHA1_80", "AES128_CM_SHA1_80", 30, "|2^31|1:4"),
        ("AEAD_AES_128_GCM", "AEAD_AES_128_GCM", 28, ""),
        ("AEAD_AES_256_GCM", "AEAD_AES_256_GCM", 44, ""),
    ],
)
def test_srtp_is_decrypted_through_a_new_key_and_a_wrong_one_gets_a_notice(
    serve, suite, profile, n_bytes, more
):
    server = serve()
    session, profile = server.session(), getattr(pylibsrtp.Policy, f"SRTP_PROFILE_{profile}")
    keys = [bytes([n]) * n_bytes for n in range(3)]
    for n, (offered, used) in enumerate([(0, 0), (1, 1), (1, 2)]):
        attributes = (
            crypto(bytes(46), "AES_256_CM_HMAC_SHA1_80"),
            crypto(keys[offered], suite, more, 2),
        )
        lines = [audio_line(label, 9, "sendonly", "RTP/SAVP 0", *attributes) for label in (1, 2)]
        reply = session.invite(offer(*lines))
        assert f"a=crypto:2 {suite} inline:" in reply.text
        assert attributes[1].partition("|")[0] not in reply.text
        packets = srtp(rtp_stream(SOUND * 2, 40 * n, 6400 * n), keys[used], profile)
        if more.endswith(":4"):
            packets = [packet[:-10] + b"\0\0\0\1" + packet[-10:] for packet in packets]
        server.send(reply.ports[0], packets)
        wait_until(lambda n=n: len(audio_of(server.frames)) >= 6400 * min(n + 1, 2))
    assert server.wait_for(Note)[0].kind == "encrypted"
    assert audio_of(server.frames) == SOUND * 4


def test_two_senders_that_the_offer_does_not_name_are_not_analysed(serve):
    server = serve()
    session, other = server.session(), socket.socket(type=socket.SOCK_DGRAM)
    port = session.invite().ports[0]
    for ours, theirs in zip(rtp_stream(SOUND * 3), rtp_stream(SOUND * 3, ssrc=7), strict=True):
        server.send(port, [ours])
        server.send(port, [theirs], other)
    session.ask("BYE")
    assert "two senders" in server.wait_for(Note)[0].message
    assert len(audio_of(server.frames)) <= 1600


def test_a_removed_line_need_not_have_its_label(serve):
    server = serve()
    session, removed = server.session(), "m=audio 0 RTP/AVP 0"
    session.ask("INVITE", offer(audio_line(1), audio_line(2), removed))
    session.ask("INVITE", offer(removed, audio_line(2), removed))
    server.send(session.ask("INVITE", offer(audio_line(3), audio_line(2), removed)).ports[1])
    assert server.wait_for(Open)[0].role == "agent"
    assert notes_of(server.frames) == ["unknown_role"]


def test_a_hold_can_be_ended_by_an_invite_with_no_offer(serve):
    server = serve()
    session = server.session()
    ports = session.invite(**HOLDS["by SDP"]).ports
    session.send("INVITE")
    assert session.trunk.reply().text.count("a=recvonly") == 2
    session.send("ACK", offer(*["m=audio 9 RTP/AVP 0\r\na=sendonly"] * 2))
    session.ask("OPTIONS")
    server.send(ports[0])
    assert server.wait_for(Open)[0].role == "caller"
