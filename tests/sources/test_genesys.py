"""Genesys AudioHook, by its makers' protocol reference."""

import base64
import hmac
import json
import ssl
import time
import uuid
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from streamemo.errors import SourceError
from streamemo.sources.access import Access
from streamemo.sources.frames import Close, Unread
from streamemo.sources.genesys_signature import GenesysKeys
from streamemo.sources.options import FeedOptions
from streamemo.sources.tcp.dialects.genesys import AudioHookMessages
from streamemo.sources.tcp.session import Call
from tests.helpers import (
    analyse,
    certificate,
    gaps_of,
    heard,
    kinds,
    notes_of,
    of_type,
    pieces,
    posix_only,
    raw,
    roles_of,
)
from tests.sources.test_sessions import opened

# The worked example in Genesys's own documentation.
KEY, SECRET = "SGVsbG8sIEkgYW0gdGhlIEFQSSBrZXkh", "TXlTdXBlclNlY3JldEtleVRlbGxOby0xITJAMyM0JDU="
ENVIRONMENT = {"GENESYS_API_KEY": KEY, "GENESYS_CLIENT_SECRET": SECRET}
PATH, CREATED = "/api/v1/voicebiometrics/ws", 1641013200
SIGNED = {
    "audiohook-organization-id": "d7934305-0972-4844-938e-9060eef73d05",
    "audiohook-session-id": "30b0e395-84d3-4570-ac13-9a62d8f514c0",
    "audiohook-correlation-id": "e160e428-53e2-487c-977d-96989bf5c99d",
    "x-api-key": KEY,
}
COVERED = "({})".format(
    " ".join(f'"{name}"' for name in ("@request-target", "@authority", *SIGNED))
)
INPUT = f'{COVERED};keyid="{KEY}";nonce="VGhpc0lzQVVuaXF1ZU5vbmNl";alg="hmac-sha256"'
EXAMPLE = SIGNED | {
    "host": "audiohook.example.com",
    "signature": "sig1=:NZBwyBHRRyRoeLqy1IzOa9VYBuI8TgMFt2GRDkDuJh4=:",
    "signature-input": f"sig1={INPUT};created={CREATED};expires=3282026430",
}


def media(*channels, codec="PCMU"):
    return {"type": "audio", "format": codec, "channels": list(channels), "rate": 8000}


OFFERS = [media("external"), media("internal"), media("external", "internal")]


def message(seq, kind, position_s=0, **parameters):
    head = {"version": "2", "id": "S", "type": kind, "seq": seq, "serverseq": 0}
    return json.dumps(head | {"position": f"PT{position_s}S", "parameters": parameters})


def opening(offers=OFFERS, conversation="C1", **more):
    participant = {"id": "P", "ani": "+15550100", "aniName": "", "dnis": "+18005550199"}
    return message(
        1, "open", conversationId=conversation, participant=participant, media=offers, **more
    )


def converse(*messages, **options):
    call, replies = Call(frames := [], "test://", "peer", FeedOptions(**options)), []
    hook = AudioHookMessages(call, {}, lambda text: replies.append(json.loads(text)))
    for each in messages:
        hook.receive(
            each if isinstance(each, bytes) else each.encode(), is_text=isinstance(each, str)
        )
    return frames, replies


def sign(host):
    parameters = f"{INPUT.replace('VGhp', uuid.uuid4().hex)};created={int(time.time())}"
    fields = {"@request-target": "/", "@authority": host, **SIGNED, "@signature-params": parameters}
    text = "\n".join(f'"{name}": {value}' for name, value in fields.items())
    digest = base64.b64encode(hmac.digest(base64.b64decode(SECRET), text.encode(), "sha256"))
    return SIGNED | {
        "Signature": f"sig1=:{digest.decode()}:",
        "Signature-Input": f"sig1={parameters}",
    }


@posix_only
def test_a_signed_call_gives_the_files_utterances_and_alert(
    listener, default, call, speech, tmp_path
):
    cert, key = certificate(tmp_path)
    flags = "--model", "default", "--workers", 0, "--tls-cert", cert, "--tls-key", key
    server = listener("wss://:0", *flags, env=ENVIRONMENT)
    host, tls = f"127.0.0.1:{server.port}", ssl.create_default_context(cafile=cert)
    with pytest.raises(InvalidStatus):
        connect(f"wss://{host}", ssl=tls, proxy=None, additional_headers=SIGNED)
    caller = np.frombuffer(raw(speech, "ULAW"), np.uint8)
    stereo = np.stack([caller, np.full_like(caller, 255)], axis=1).tobytes()
    for conversation, audio in (
        (str(uuid.UUID(int=0)), b""),
        ("C1", stereo),
    ):  # a probe comes first
        with connect(
            f"wss://{host}", ssl=tls, proxy=None, additional_headers=sign(host)
        ) as genesys:
            genesys.send(opening(conversation=conversation, customConfig={"queue": "billing"}))
            replies = [genesys.recv(20)]
            for piece in pieces(audio, 3200):
                genesys.send(piece)
            genesys.send(message(2, "update", language="en-us"))
            for text in (message(3, "ping"), message(4, "close", reason="end")):
                genesys.send(text)
                replies.append(genesys.recv(20))
        head = {"version": "2", "id": "S"}
        accepted = {"media": OFFERS[2:], "startPaused": False}
        assert list(map(json.loads, replies)) == [
            head | {"type": "opened", "seq": 1, "clientseq": 1, "parameters": accepted},
            head | {"type": "pong", "seq": 2, "clientseq": 3, "parameters": {}},
            head | {"type": "closed", "seq": 3, "clientseq": 4, "parameters": {}},
        ]
    server.wait_for("stream_end", 2, reason="hangup")
    events, expected = server.stop(), analyse(default, call)
    assert (roles_of(events), kinds(events)) == ([("caller", True), ("agent", False)], ["refused"])
    assert heard(events) == heard(expected)
    (alert,) = of_type(events, "alert")
    assert (alert["call"], alert["text"]) == ("C1", of_type(expected, "alert")[0]["text"])
    assert alert["tags"] == {"from": "+15550100", "to": "+18005550199", "queue": "billing"}
    assert KEY not in str(events)


@pytest.mark.parametrize(
    ("changes", "path", "age_s", "cause"),
    [
        ({}, PATH, 5, None),
        ({"host": "127.0.0.1:9000", "x-forwarded-for": "192.0.2.1"}, PATH, 5, None),
        ({}, "/other", 5, "does not match"),
        ({"audiohook-session-id": "other"}, PATH, 5, "does not match"),
        ({"x-api-key": "other"}, PATH, 5, "API key"),
        ({}, PATH, 400, "clock"),
        ({"signature": "sig1=7"}, PATH, 5, "malformed"),
        ({"signature-input": "("}, PATH, 5, "malformed"),
        ({"signature-input": 'sig1=("x-api-key")'}, PATH, 5, "does not cover"),
    ],
)
def test_the_makers_example_is_let_in_once_and_no_change_to_it_is(changes, path, age_s, cause):
    access = Access(public_url="wss://audiohook.example.com", genesys=GenesysKeys.of(ENVIRONMENT))
    with mock.patch("time.time", return_value=CREATED + age_s):
        first, second = (access.refuses_request(path, EXAMPLE | changes) for _ in range(2))
    assert (first is None, (cause or "used before") in second) == (cause is None, True)


def test_a_key_is_enough_only_where_there_is_no_secret():
    for access in (Access(token=KEY), Access(genesys=GenesysKeys.of({"GENESYS_API_KEY": KEY}))):
        assert access.refuses_request("/", SIGNED) is None
        assert access.refuses_request("/", {})
    signed = Access(genesys=GenesysKeys.of(ENVIRONMENT))
    assert signed.refuses_request("/", {"authorization": f"Bearer {KEY}"})
    with pytest.raises(SourceError, match="base64"):
        GenesysKeys.of(ENVIRONMENT | {"GENESYS_CLIENT_SECRET": "not base64!"})


@pytest.mark.parametrize(
    ("offers", "streams", "notices"),
    [
        ([media("internal", "external")], [("agent", "mulaw"), ("caller", "mulaw")], []),
        ([media("internal"), media("external", codec="L16")], [("caller", "s16le")], []),
        ([media("internal")], [("agent", "mulaw")], ["no_audio"]),
        ([media("external", codec="OPUS")], [], ["unknown_format"]),
        ([], [], []),
    ],
)
def test_the_external_channel_is_the_caller(offers, streams, notices):
    first = opening(offers, inputVariables={"Role": "Policyholder"})
    frames, (reply,) = converse(first, bytes(320), roles=("agent", "caller"))
    assert ([each[1:3] for each in opened(frames)], notes_of(frames)) == (streams, notices)
    assert reply["type"] == ("disconnect" if notices == ["unknown_format"] else "opened")


def test_paused_and_discarded_time_is_kept_on_the_timeline_as_not_analysed():
    second = bytes(8000)
    frames, _ = converse(
        *(opening(OFFERS[:1]), second, message(2, "paused", 1), message(3, "paused", 2)),
        *(message(4, "resumed", 66, start="PT1S", discarded="PT1M5S"), second),
        *(message(5, "discarded", 67.5, start="PT67S", discarded="PT0.5S"), second),
        *(message(6, "paused", 68.5), message(7, "close", 70, reason="reconnect")),
    )
    assert [frame.duration_s for frame in frames if isinstance(frame, Unread)] == [65, 1.5]
    assert gaps_of(frames) == [(0.5, True, 0)]
    assert notes_of(frames) == ["audio_dropped", "resumed", "audio_dropped"]
    assert (type(frames[-1]), frames[-1].resumable_s) == (Close, 30)


JSON = st.recursive(
    st.sampled_from([None, 0, 1e400, "PT1S", "PT", "external", "audio", "PCMU", *OFFERS]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(list(OFFERS[0])), inner)
    ),
    max_leaves=4,
)
NAMES = ["media", "participant", "conversationId", "customConfig", "start", "discarded", "reason"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["open", "paused", "resumed", "discarded", "error", "close"]),
            st.dictionaries(st.sampled_from(NAMES), JSON),
        ),
        max_size=4,
    ),
    st.booleans(),
)
def test_no_message_stops_the_replies(messages, opens):
    sent = [each for kind, given in messages for each in (message(2, kind, **given), b"abc")]
    _, replies = converse(*[opening()] * opens, *sent, message(9, "ping"))
    assert [reply["seq"] for reply in replies] == list(range(1, len(replies) + 1))
    assert (replies[-1]["type"], replies[-1]["clientseq"]) == ("pong", 9)
