"""`listen` on real sockets, with real senders."""

import base64
import contextlib
import json
import socket
import ssl
import subprocess
import uuid

import pytest
import soundfile
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.helpers import (
    RATE,
    analyse,
    bye,
    certificate,
    dial,
    free_port,
    heard,
    kinds,
    listen,
    of_type,
    pieces,
    posix_only,
    program,
    raw,
    refusal,
    roles_of,
    rtp_stream,
    send_audio,
)

pytestmark = posix_only


@pytest.fixture(scope="module")
def expected(call):
    return heard(listen(call))


def send_rtp(path, port, *codec, speed=10):
    """Its BYE goes to the next port."""
    url = f"rtp://127.0.0.1:{port}?localaddr=127.0.0.1"
    command = [
        program("ffmpeg"),
        "-v",
        "error",
        "-nostdin",
        "-readrate",
        str(speed),
        "-i",
        path,
        *codec,
    ]
    subprocess.run(
        [*command, "-rtpflags", "send_bye", "-f", "rtp", url], check=True, capture_output=True
    )


def test_ffmpeg_a_pipe_and_a_file_agree_on_a_real_call(listener, data, tmp_path):
    path, original = tmp_path / "call.wav", data("calls/harper-115e1cec78f04d1a-caller.flac")
    soundfile.write(path, soundfile.read(original, dtype="int16")[0], RATE)
    server = listener("rtp://:0", "--payload", "96=L16/8000")
    send_rtp(path, server.port, "-c:a", "pcm_s16be", "-payload_type", "96")
    server.wait_for("stream_end", reason="bye")
    assert (
        heard(server.stop())
        == heard(listen(stdin=path.read_bytes()))
        == heard(listen(original))
        != []
    )


def test_the_default_model_alerts_on_a_live_call_as_on_its_recording(
    listener, default, call, speech
):
    server = listener("rtp://:0?role=caller", "--model", "default", "--workers", 1)
    server.send([*rtp_stream(raw(speech, "ULAW")), bye(1)])
    server.wait_for("stream_end", reason="bye")
    live, recorded = server.stop(), analyse(default, call)
    assert (live[0]["model"], heard(live)) == ("default", heard(recorded))
    (alert,) = of_type(live, "alert")
    assert [alert["text"]] == [alert["text"] for alert in of_type(recorded, "alert")]


@pytest.mark.parametrize(
    ("codec", "flags"),
    [
        ("mulaw", "-c:a pcm_mulaw"),
        ("g722", "-ar 16000 -c:a g722"),
        ("opus", "-c:a libopus -payload_type 111"),
        (
            "speex",
            "-ar 16000 -c:a libspeex -frames_per_packet 2 -vad 1 -abr 1 -b:a 24k -payload_type 110",
        ),
    ],
)
def test_ffmpeg_codecs(listener, call, speech, expected, codec, flags):
    server = listener("rtp://:0", "--payload", "111=opus/48000/2,110=speex/16000")
    send_rtp(call, server.port, *flags.split(), speed=20)
    (end,) = server.wait_for("stream_end")
    assert (server.events[0]["codec"], end["lost_packets"], of_type(server.events, "notice")) == (
        codec,
        0,
        [],
    )
    assert end["duration"] == pytest.approx(len(speech) / RATE, abs=0.1)
    assert [u[1] for u in heard(server.events)] == pytest.approx([u[1] for u in expected], abs=0.15)


def test_gstreamer_across_wrap_around_and_the_timer_closes_the_last_utterance(
    listener, speech, tmp_path
):
    soundfile.write(path := tmp_path / "cut.wav", speech[:19200], RATE)
    server = listener("rtp://:0")
    pipeline = (
        f"filesrc location={path} ! wavparse ! alawenc ! rtppcmapay min-ptime=20000000 "
        "max-ptime=20000000 seqnum-offset=65500 timestamp-offset=4294960000 "
        f"! udpsink host=127.0.0.1 port={server.port} bind-address=127.0.0.1"
    )
    subprocess.run([program("gst-launch-1.0"), "-q", *pipeline.split()], check=True)
    server.wait_for("utterance", end=2.4)
    assert of_type(server.events, "stream_end") == []
    end = server.stop()[-1]
    assert (end["duration"], end["lost_packets"], end["reason"]) == (2.4, 0, "shutdown")


SIPP_SCENARIO = """<?xml version="1.0"?><scenario name="play">
<send><![CDATA[
INVITE sip:a@[remote_ip]:[remote_port] SIP/2.0
Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
From: <sip:b@[local_ip]>;tag=1
To: <sip:a@[remote_ip]>
Call-ID: [call_id]
CSeq: 1 INVITE
Content-Length: 0

]]></send><recv response="200"/>
<nop><action><exec rtp_stream="call.ulaw,1,0"/></action></nop><pause milliseconds="3500"/>
</scenario>"""


def test_sipp(listener, speech, tmp_path):
    server = listener("rtp://:0")
    (tmp_path / "call.ulaw").write_bytes(raw(speech[:24000], "ULAW"))
    (tmp_path / "play.xml").write_text(SIPP_SCENARIO)
    with socket.socket(type=socket.SOCK_DGRAM) as phone:
        phone.bind(("127.0.0.1", 0))
        phone.settimeout(20)
        command = "-sf play.xml -m 1 -nostdin -i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1"
        command += f" -bind_local -p {free_port()}"
        arguments = [program("sipp"), *command.split(), f"127.0.0.1:{phone.getsockname()[1]}"]
        with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.DEVNULL):
            invite, sender = phone.recvfrom(4000)
            sdp = f"v=0\r\nc=IN IP4 127.0.0.1\r\nm=audio {server.port} RTP/AVP 0\r\n"
            headers = invite.decode().partition("\r\n")[2].partition("Content-Length")[0]
            answer = f"SIP/2.0 200 OK\r\n{headers}Content-Type: application/sdp\r\n"
            answer += f"Content-Length: {len(sdp)}\r\n\r\n{sdp}"
            phone.sendto(answer.encode(), sender)
    events = server.stop()
    assert events[-1]["duration"] == pytest.approx(3, abs=0.1)
    assert heard(events)


def test_a_port_range_on_ipv6_with_a_role(listener, speech, expected):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    port = free_port()
    server = listener(f"rtp://[::1]:{port}-{port + 2}?role=caller")
    server.send([*rtp_stream(raw(speech, "ULAW")), bye(1)], port + 2, "::1")
    server.wait_for("stream_end", role="caller")
    assert heard(server.events) == expected


def is_open_and_silent(connection):
    connection.settimeout(0.3)
    try:
        connection.recv(1)
    except TimeoutError:
        return True
    return False


def test_audiosocket_beside_a_broken_client(listener, speech, expected):
    server = listener("audiosocket://:0")
    with (
        dial(server.port, 1) as good,
        socket.create_connection(("127.0.0.1", server.port)) as broken,
    ):
        broken.sendall(b"\x77\0\1x\x10\xff\xffhalf")
        send_audio(good, speech)
    server.wait_for("stream_end", call=str(uuid.UUID(int=1)), reason="hangup")
    assert heard(server.events) == expected


def test_limits_never_hang_up_a_call(listener, speech):
    server = listener("audiosocket://:0", "--max-streams", 1, "--idle-timeout", 1.5)
    with dial(server.port, 1) as first, dial(server.port, 2) as second:
        send_audio(first, speech[:1600])
        server.wait_for("stream_start")
        send_audio(second, speech[:1600])
        server.wait_for("notice", kind="stream_limit")
        server.wait_for("stream_end", reason="idle")
        assert is_open_and_silent(first)
        assert is_open_and_silent(second)
        send_audio(first, speech[:1600])
        assert len({start["stream"] for start in server.wait_for("stream_start", 3)}) == 3


def chunked(start, *encoding, first_ms=5):
    def messages(samples):
        yield json.dumps({"event": "connected"})
        yield json.dumps({"event": "start", "start": start})
        for n, piece in enumerate(pieces(samples, 160)):
            media = {
                "chunk": str(n + 1),
                "timestamp": str(first_ms + 20 * n),
                "payload": base64.b64encode(raw(piece, *encoding)).decode(),
            }
            yield json.dumps({"event": "media", "media": media})

    return messages


L16 = {"encoding": "audio/x-l16", "sampleRate": 8000}
TELNYX_L16 = {"call_control_id": "id", "media_format": {"encoding": "L16", "sample_rate": 8000}}
EXOTEL = {"call_sid": "id", "media_format": {"encoding": "audio/x-mulaw", "sample_rate": "8000"}}
VONAGE = '{"event":"websocket:connected","content-type":"audio/l16;rate=8000","call":"id"}'


@pytest.mark.parametrize(
    ("messages", "subprotocol", "path"),
    [
        (chunked({"callSid": "id"}, "ULAW"), None, ""),
        (chunked(TELNYX_L16), None, ""),
        (chunked(TELNYX_L16, "PCM_16", "BIG"), None, ""),
        (chunked(EXOTEL), None, ""),
        (chunked({"callId": "id", "mediaFormat": L16}, first_ms=1778597597091), None, ""),
        (lambda s: [VONAGE, *pieces(raw(s), 320)], None, ""),
        (
            lambda s: ['{"callSid":"id","sampleRate":8000}', *pieces(raw(s), 333)],
            "audio.jambonz.org",
            "",
        ),
        (
            lambda s: ["MEDIA_START channel_id:id format:ulaw", *pieces(raw(s, "ULAW"), 160)],
            "media",
            "",
        ),
        (lambda s: pieces(raw(s), 640), None, "?rate=8000&call=id"),
    ],
    ids=[
        "twilio",
        "telnyx",
        "telnyx-big-endian",
        "exotel",
        "plivo",
        "vonage",
        "jambonz",
        "asterisk",
        "freeswitch",
    ],
)
def test_websocket_dialects_give_the_files_utterances(
    listener, speech, expected, messages, subprotocol, path
):
    server = listener("ws://:0", "--workers", 0)
    with connect(
        f"ws://127.0.0.1:{server.port}/{path}",
        subprotocols=subprotocol and [subprotocol],
        proxy=None,
    ) as client:
        assert client.subprotocol == subprotocol
        for message in messages(speech):
            client.send(message)
    server.wait_for("stream_end", call="id")
    assert heard(server.events) == expected


def test_tls_and_a_token_that_is_enforced_on_loopback_and_never_logged(listener, tmp_path):
    cert, key = certificate(tmp_path)
    server = listener(
        "wss://:0?rate=8000",
        "--tls-cert",
        cert,
        "--tls-key",
        key,
        env={"STREAMEMO_TOKEN": "s3cret"},
    )
    url, options = (
        f"wss://127.0.0.1:{server.port}",
        {"ssl": ssl.create_default_context(cafile=cert), "proxy": None},
    )
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, **options).close()
    with connect(f"{url}/?token=s3cret", **options) as client:
        client.send(bytes(1600))
    server.wait_for("stream_end", duration=0.1)
    assert "token" in server.wait_for("notice", kind="refused")[0]["message"]
    assert "s3cret" not in json.dumps(server.stop())


def test_peers_outside_allow_are_refused_once(listener, speech):
    server = listener("rtp://:0", "audiosocket://:0", "--allow", "127.0.0.2/32")
    server.send(rtp_stream(raw(speech[:8000], "ULAW")))
    dial(server.ports[1], 1).close()
    server.wait_for("notice", 2, kind="refused")
    assert len(server.stop()) == 2


@pytest.mark.parametrize(
    ("scheme", "kind"), [("rtp", socket.SOCK_DGRAM), ("ws", socket.SOCK_STREAM)]
)
def test_a_port_in_use_is_one_line(scheme, kind):
    with socket.socket(type=kind) as taken:
        taken.bind(("127.0.0.1", 0))
        assert "in use" in refusal(
            "listen", f"{scheme}://:{taken.getsockname()[1]}", "--model", "classic"
        )


def test_telnyx_a_law_gives_what_an_a_law_file_gives(listener, speech, tmp_path):
    server = listener("ws://:0", "--workers", 0)
    start = {"call_control_id": "id", "media_format": {"encoding": "PCMA", "sample_rate": 8000}}
    with connect(f"ws://127.0.0.1:{server.port}", proxy=None) as client:
        for message in chunked(start, "ALAW")(speech):
            client.send(message)
    server.wait_for("stream_end", call="id")
    (tmp_path / "call.alaw").write_bytes(raw(speech, "ALAW"))
    assert (heard(server.events), kinds(server.events)) == (
        heard(listen(tmp_path / "call.alaw")),
        [],
    )


@pytest.mark.parametrize("named_first", [True, False])
def test_a_leg_with_no_role_is_left_out_once_its_call_names_one(listener, speech, named_first):
    server, paths = listener("ws://:0?rate=8000&call=c", "--workers", 0), ["?role=caller", ""]
    with contextlib.ExitStack() as stack:
        legs = []
        for path in paths if named_first else reversed(paths):
            legs.append(
                stack.enter_context(connect(f"ws://127.0.0.1:{server.port}/{path}", proxy=None))
            )
            legs[-1].send(bytes(320))
            server.wait_for("stream_start", len(legs))
        for leg in legs:
            leg.send(raw(speech))
    server.wait_for("stream_end", 2)
    assert set(roles_of(server.events)) == {("caller", True), (None, False)}


def test_flows_that_two_roles_cannot_tell_apart_are_not_analysed(listener, speech):
    server = listener("rtp://:0", "--roles", "caller,agent", "--workers", 0)
    server.send([*rtp_stream(raw(speech, "ULAW")), bye(1)])
    (end,) = server.wait_for("stream_end")
    assert (roles_of(server.events), kinds(server.events)) == ([(None, False)], ["unknown_role"])
    assert end["unanalysed_time"] == end["duration"]


def test_raw_audio_over_udp_gets_a_notice(listener, speech):
    server = listener("rtp://:0", "--workers", 0)
    server.send(pieces(raw(speech[12000:20000], "ULAW"), 160))
    assert "not RTP" in server.wait_for("notice", kind="unknown_format")[0]["message"]


def test_the_rtcp_port_takes_no_audio_and_is_left_to_a_source_that_wants_it(listener, speech):
    port = free_port()
    server = listener(f"rtp://:{port}?role=caller", f"rtp://:{port + 1}?role=agent", "--workers", 0)
    for each in (port + 1, port + 2):
        server.send(rtp_stream(raw(speech[:8000], "ULAW")), each)
    server.wait_for("notice", kind="refused")
    assert roles_of(server.stop()) == [("agent", False)]
