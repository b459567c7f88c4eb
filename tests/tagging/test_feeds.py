"""Tags from each kind of feed, through the real command where it matters."""

import json
import uuid

import pytest
from websockets.sync.client import connect

from streamemo.sources.frames import Open
from streamemo.sources.sip.message import parse_message
from streamemo.sources.sip.parties import Party
from tests.helpers import (
    analyse,
    dial,
    kinds,
    of_type,
    posix_only,
    raw,
    refusal,
    rtp_stream,
    run_here,
    send_audio,
)
from tests.sources.test_capture import AGENT, CALLER, SET_UP, flow, write
from tests.sources.test_sessions import media, websocket

OWN = {"queue": "q", "role": "caller"}
PARTIES = {"from": "+1", "to": "+2"}
MULAW = {"encoding": "PCMU", "sample_rate": 8000, "sampleRate": 8000}


def start(**fields):
    return [{"event": "start", "start": fields}, media(1, 0)]


@pytest.mark.parametrize(
    ("messages", "has_parties"),
    [
        (start(callSid="c", accountSid="a", customParameters=OWN | {"nested": {"a": 1}}), False),
        (start(call_control_id="c", media_format=MULAW, custom_parameters=OWN, **PARTIES), True),
        (start(call_sid="c", custom_parameters=OWN, **PARTIES), True),
        (start(callId="c", mediaFormat=MULAW, extra_headers="queue=q;role=caller"), False),
        ([{"event": "websocket:connected", "content-type": "l16;rate=8000", **OWN}, b"00"], False),
        ([{"sampleRate": 8000, "callSid": "c", "metadata": OWN, **PARTIES}, b"00"], True),
        ([{"event": "MEDIA_START", "format": "ulaw", "channel_variables": OWN}, b"00"], False),
        ([{"uuid": "c", **OWN}, b"00"], False),
    ],
    ids=["Twilio", "Telnyx", "Exotel", "Plivo", "Vonage", "jambonz", "Asterisk", "FreeSWITCH"],
)
def test_each_vendors_parameters(messages, has_parties):
    frames, *_ = websocket(*messages, path="/?rate=8000&team=t&queue=overridden")
    (opened,) = [frame for frame in frames if isinstance(frame, Open)]
    assert opened.parameters == {"team": "t", "queue": "q"} | (PARTIES if has_parties else {})


@pytest.mark.parametrize(
    ("header", "user"),
    [
        ('From: "A <sip:not@this>" <sip:%2B4420@h;user=phone>;tag=1', "+4420"),
        ("f: sips:201:password@h;tag=1", "201"),
        ("FROM : Two Words <tel:+1-555;phone-context=x>", "+1-555"),
    ],
)
def test_the_user_of_a_sip_party(header, user):
    message = parse_message(f"INVITE sip:b SIP/2.0\r\ni: c\r\n{header}\r\n".encode())
    assert Party.parse(message.address("from")).user == user


def test_a_capture_gives_the_parties_and_the_time(classic, speech, tmp_path):
    packets = SET_UP + flow(speech[:8000]) + flow(speech[:8000], AGENT, CALLER, 3)
    events = analyse(classic, write(tmp_path / "a.pcap", packets), roles="caller,agent")
    assert [(e["tags"], e["began"]) for e in of_type(events, "stream_start")] == [
        ({"from": "a", "to": "b"}, "2023-11-14T22:13:22Z"),
        ({"from": "a", "to": "b"}, "2023-11-14T22:13:23Z"),
    ]


@posix_only
def test_the_nearest_source_of_a_tag_wins_and_no_secret_is_logged(listener, speech):
    flags = "--tag site=flag --tag team=flag --drop-tags from --alert-emotions neutral"
    flags += " --recording-url https://r.example/{call}/{queue}"
    env = {"STREAMEMO_TOKEN": "s3cret-token"}
    monitor = listener("ws://:0?team=url&queue=url", *flags.split(), env=env)
    own = {"Queue": "a/b", "from": "1", "apiKey": "s3cret-key", "ref": "s3cret-token"}
    address = f"ws://127.0.0.1:{monitor.port}/?token=s3cret-token&rate=8000"
    with connect(address, proxy=None) as sender:
        sender.send(json.dumps({"uuid": "c 1", **own}))
        sender.send(raw(speech))
    monitor.wait_for("stream_end")
    events = monitor.stop()
    for kind in ("stream_start", "alert", "stream_end"):
        event = of_type(events, kind)[0]
        assert event["tags"] == {"site": "flag", "team": "url", "queue": "a/b"}
        assert event["recording_url"] == "https://r.example/c%201/a%2Fb"
    assert "s3cret" not in json.dumps(events) + "".join(monitor.messages.queue)


@posix_only
def test_a_flood_of_parameters_is_cut_with_a_notice(listener):
    monitor = listener("ws://:0?rate=8000", "--tag", "site=x")
    with connect(f"ws://127.0.0.1:{monitor.port}", proxy=None) as sender:
        sender.send(json.dumps({f"k{n}": "v" * 999 for n in range(900)} | {"agent": "7"}))
        sender.send(bytes(320))
    (end,) = monitor.wait_for("stream_end")
    assert (len(end["tags"]), end["tags"]["site"], end["tags"]["agent"]) == (32, "x", "7")
    assert kinds(monitor.stop()) == ["tag_limit"]


@posix_only
def test_the_sides_of_a_call_share_their_tags(listener, speech):
    monitor = listener("rtp://:0?call=c&role=agent&agent=7", "rtp://:0?call=c&role=caller&queue=q")
    for number, port in enumerate(monitor.ports, 1):
        monitor.send(rtp_stream(raw(speech[:1600], "ULAW")), port)
        monitor.wait_for("stream_start", number)
    ends = of_type(monitor.stop(), "stream_end")
    assert [end["tags"] for end in ends] == [{"agent": "7", "queue": "q"}] * 2


@posix_only
def test_audiosocket_is_told_by_a_list_that_grows_before_or_during_a_call(
    listener, speech, tmp_path
):
    (listed := tmp_path / "calls.csv").write_text("call,agent\n")
    monitor, connections = listener("audiosocket://:0", "--call-list", listed), []
    with listed.open("a", buffering=1) as file:
        file.write(f"{uuid.UUID(int=1)},early\n")
        for number in (1, 2, 3):
            connections.append(dial(monitor.port, number))
            send_audio(connections[-1], speech[:1600])
            monitor.wait_for("stream_start", number)
        file.write(f"{uuid.UUID(int=2)},late\n")
    events = sorted(monitor.stop(), key=lambda event: event["call"])
    assert [e.get("tags") for e in of_type(events, "stream_start")] == [
        {"agent": "early"},
        None,
        None,
    ]
    assert [e.get("tags") for e in of_type(events, "stream_end")] == [
        {"agent": "early"},
        {"agent": "late"},
        None,
    ]
    assert kinds(events) == ["untagged"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--tag queue", "KEY=VALUE"),
        ("--tag password=x", "looks like a secret"),
        (f"--tag a={'x' * 257}", "256"),
        ("--call-list missing.csv", "cannot read missing.csv"),
        ("--recording-url https://user:pw@host/{call}", "no user or password"),
        ("rtp://:0?side=agent", "use 'role'"),
        ("rtp://:0?fromat=alaw", "use 'format'"),
        ("ws://:0?token=x", "STREAMEMO_TOKEN"),
    ],
)
def test_mistakes(arguments, cause):
    assert cause in refusal(
        "listen", "a.wav", "--model", "classic", *arguments.split(), run=run_here
    )
