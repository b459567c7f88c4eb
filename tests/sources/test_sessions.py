"""AudioSocket and the WebSocket dialects, with no sockets."""

import base64
import collections
import json
import uuid

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from streamemo.sources.frames import Close, Open, Reformat
from streamemo.sources.options import FeedOptions
from streamemo.sources.tcp.audiosocket import AudioSocketSession
from streamemo.sources.tcp.session import Call
from streamemo.sources.tcp.websocket import WebSocketSession
from tests.helpers import audio_of, audiosocket, gaps_of, notes_of, pieces, raw

CALL_ID = uuid.UUID(int=7)
TWILIO_START = {"event": "start", "start": {"callSid": "CA1", "tracks": ["inbound", "outbound"]}}


def feed(kind, data, size=10**7, **options):
    call = Call(frames := [], "test://", "peer", FeedOptions(**options))
    session = kind(call)
    replies = b"".join(session.receive(piece) for piece in pieces(data, size) if not call.finished)
    return frames, replies, call


def upgrade(path="/"):
    return (
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
    ).encode()


def websocket(*messages, path="/", size=10**7, **options):
    data = upgrade(path)
    for message in messages:
        text = message if isinstance(message, str | bytes) else json.dumps(message)
        frame = (
            Frame(Opcode.BINARY, text)
            if isinstance(text, bytes)
            else Frame(Opcode.TEXT, text.encode())
        )
        data += frame.serialize(mask=True)
    return feed(WebSocketSession, data, size, **options)


def media(chunk, timestamp, track="inbound"):
    payload = base64.b64encode(b"u" * 160).decode()
    return {
        "event": "media",
        "media": {
            "track": track,
            "chunk": str(chunk),
            "timestamp": str(timestamp),
            "payload": payload,
        },
    }


def opened(frames):
    return [
        (f.call, f.role, f.format.codec, f.format.sample_rate)
        for f in frames
        if isinstance(f, Open)
    ]


@given(st.integers(1, 60))
def test_audiosocket_however_it_is_cut(size):
    data = audiosocket(1, CALL_ID.bytes) + audiosocket(0x10, b"abc") + audiosocket(3, b"5")
    data += audiosocket(0x10, b"d") + audiosocket(0x12, b"ef") + audiosocket(0)
    frames, replies, call = feed(AudioSocketSession, data, size)
    assert opened(frames) == [(str(CALL_ID), None, "s16le", 8000)]
    assert [f.format.sample_rate for f in frames if isinstance(f, Reformat)] == [16000]
    assert (audio_of(frames), replies, call.finished, frames[-1].reason) == (
        b"abcdef",
        b"",
        True,
        "hangup",
    )


def test_audiosocket_takes_a_g711_override():
    assert (
        opened(feed(AudioSocketSession, audiosocket(0x10, b"a"), codec="mulaw")[0])[0][2] == "mulaw"
    )


@pytest.mark.parametrize("n_samples", [80, 160, 320])
@pytest.mark.parametrize(
    ("codec", "subtype"), [("s16le", "PCM_16"), ("mulaw", "ULAW"), ("alaw", "ALAW")]
)
@pytest.mark.parametrize("gain", [1, 0.05])
def test_audiosocket_finds_what_its_pcm_really_is(speech, codec, subtype, n_samples, gain):
    packets = (raw(piece * gain, subtype) for piece in pieces(speech[:32000], n_samples))
    frames = feed(AudioSocketSession, b"".join(audiosocket(0x10, p) for p in packets))[0]
    codecs = [frame.format.codec for frame in frames if isinstance(frame, Open | Reformat)]
    assert codecs == [codec]


@pytest.mark.parametrize("gain", [8, 30, 100])
def test_a_caller_who_clips_is_still_pcm(speech, gain):
    data = b"".join(audiosocket(0x10, raw(piece * gain)) for piece in pieces(speech[100000:], 160))
    frames = feed(AudioSocketSession, data)[0]
    assert [f.format.codec for f in frames if isinstance(f, Open | Reformat)] == ["s16le"]


@given(st.integers(0, 2**32), st.floats(0.001, 4), st.sampled_from([80, 160, 320]))
def test_no_noise_makes_pcm_pass_for_g711(seed, level, n_samples):
    noise = np.random.default_rng(seed).normal(0, level if n_samples > 80 else level / 20, 8000)
    data = b"".join(audiosocket(0x10, raw(piece)) for piece in pieces(noise, n_samples))
    frames = feed(AudioSocketSession, data)[0]
    assert [f.format.codec for f in frames if isinstance(f, Open | Reformat)] == ["s16le"]


@pytest.mark.parametrize(
    ("name", "kind", "codec"),
    [
        ("audiosocket-slin", AudioSocketSession, "s16le"),
        ("audiosocket-ulaw", AudioSocketSession, "mulaw"),
        ("websocket-ulaw", WebSocketSession, "mulaw"),
        ("websocket-ulaw-json", WebSocketSession, "mulaw"),
    ],
)
def test_what_a_real_asterisk_sent(data, name, kind, codec):
    sent = collections.defaultdict(bytes)
    with (data("asterisk") / f"{name}.pcap").open("rb") as file:
        for _, frame in dpkt.pcap.Reader(file):
            segment = dpkt.ethernet.Ethernet(frame).data.data
            sent[segment.sport] += segment.data
    frames = feed(kind, max(sent.values(), key=len))[0]
    (audio_format,) = [f.format for f in frames if isinstance(f, Open | Reformat)]
    assert (audio_format.codec, notes_of(frames)) == (codec, [])
    assert audio_format.duration_s(audio_of(frames)) == pytest.approx(19, abs=0.5)


@pytest.mark.parametrize(
    ("own", "flag", "tracks", "roles"),
    [
        ({"role": "caller"}, (), ["inbound", "outbound"], ["caller", "unnamed"]),
        ({}, ("caller",), ["inbound", "outbound"], ["caller", "unnamed"]),
        ({}, ("caller",), ["outbound"], ["unnamed"]),
        ({"role": "caller"}, (), ["outbound"], ["caller"]),
        ({}, ("agent", "caller"), ["outbound"], ["caller"]),
        ({}, (), ["inbound", "outbound"], [None, None]),
    ],
)
def test_a_track_that_the_roles_leave_out_is_marked(own, flag, tracks, roles):
    start = {"event": "start", "start": {"callSid": "c", "tracks": tracks, "customParameters": own}}
    frames, _, _ = websocket(start, *(media(1, 0, track) for track in tracks), roles=flag)
    assert [role for _, role, _, _ in opened(frames)] == roles


@pytest.mark.parametrize(
    "headers", ["role=agent;call=42", "call=42,role=agent", "{X-PH-role: agent, X-PH-call: 42}"]
)
def test_plivo_takes_parameters_from_its_headers(headers):
    start = {"callId": "p", "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000}}
    frames, _, _ = websocket(
        {"event": "start", "start": start, "extra_headers": headers}, media(1, 0)
    )
    assert opened(frames) == [("42", "agent", "mulaw", 8000)]


@pytest.mark.parametrize(
    "messages",
    [
        [{"event": "start", "start": {"id": "c", "codec": "PCMA"}}, media(1, 0)],
        [{"event": "start", "start": {"callSid": "c", "audio": "opus"}}, media(1, 0)],
        [{"event": "start", "start": {"media_format": {"encoding": "AMR-WB"}}}, media(1, 0)],
        [{"event": "start", "streamId": "c"}, media(1, 0)],
        [{"kind": "AudioData", "audioData": {"data": "AAAA"}}] * 9,
    ],
)
def test_an_unknown_dialect_gets_one_notice_and_is_not_decoded(messages):
    frames, _, call = websocket(*messages)
    assert (notes_of(frames), len(frames), call.finished) == (["unknown_format"], 1, False)


def test_a_chunk_that_comes_late_is_not_played_out_of_turn():
    frames, _, _ = websocket(TWILIO_START, media(1, 0), media(3, 40), media(2, 20), media(4, 60))
    assert (gaps_of(frames), len(audio_of(frames))) == ([(0.02, True, 1)], 480)


@given(st.integers(1, 300))
def test_twilio_tracks_gaps_and_loss(size):
    messages = [{"event": "connected"}, TWILIO_START, media(1, 5), media(2, 25), media(5, 80)]
    messages += [
        {"event": "dtmf", "dtmf": {"digit": "4"}},
        media(1, 2000, "outbound"),
        {"event": "stop"},
    ]
    frames, replies, _ = websocket(*messages, size=size, roles=("caller", "agent"))
    assert opened(frames) == [("CA1", "caller", "mulaw", 8000), ("CA1", "agent", "mulaw", 8000)]
    assert gaps_of(frames) == [(0.04, True, 2), (2, False, 0)]
    assert [type(frame) for frame in frames[-2:]] == [Close, Close]
    assert replies.endswith(b"\r\n\r\n")  # the upgrade's answer, and nothing after it


@pytest.mark.parametrize(
    ("greeting", "path", "streams"),
    [
        (
            {"callSid": "j", "sampleRate": 16000, "mixType": "mono"},
            "/",
            [("j", None, "s16le", 16000)],
        ),
        (
            {"callSid": "j", "sampleRate": 8000, "mixType": "mixed"},
            "/",
            [("j", "mixed", "s16le", 8000)],
        ),
        (
            {
                "callSid": "j",
                "sampleRate": 8000,
                "mixType": "stereo",
                "metadata": {"roles": "Agent, caller"},
            },
            "/",
            [("j", "agent", "s16le", 8000), ("j", "caller", "s16le", 8000)],
        ),
        (
            "MEDIA_START connection_id:c channel_id:pbx-1.9 format:ulaw",
            "/?role=caller",
            [("pbx-1.9", "caller", "mulaw", 8000)],
        ),
        (
            {
                "event": "MEDIA_START",
                "channel_id": "x",
                "format": "slin16",
                "channel_variables": {"ROLE": "agent"},
            },
            "/?call=42",
            [("42", "agent", "s16le", 16000)],
        ),
        ("any words at all", "/?rate=16000&call=f", [("f", None, "s16le", 16000)]),
    ],
)
def test_each_dialect_is_known_by_its_greeting(greeting, path, streams):
    frames, _, _ = websocket(greeting, b"abcd", path=path)
    assert (opened(frames), len(audio_of(frames))) == (streams, 4)


@pytest.mark.parametrize(
    "greeting",
    ["hello", "MEDIA_START format:speex", {"callSid": "j", "sampleRate": 1}, {"sampleRate": 8000}],
)
def test_audio_of_unknown_format_is_not_guessed_and_the_call_stays_up(greeting):
    frames, _, call = websocket(greeting, b"abcd", b"abcd")
    assert (notes_of(frames), len(frames), call.finished) == (["unknown_format"], 1, False)


def test_freeswitch_metadata_does_not_override_the_url():
    frames, _, _ = websocket(
        {"uuid": "f", "sampleRate": 8000, "start": "10:00"}, b"abcd", path="/?rate=8000&channels=2"
    )
    assert opened(frames) == [("f", None, "s16le", 8000)] * 2


def test_a_stream_of_an_unknown_role_is_not_analysed():
    frames, _, _ = websocket({"role": "supervisor"}, b"abcd", path="/?rate=8000")
    assert (notes_of(frames), len(frames)) == (["unknown_role"], 1)


def test_a_malformed_message_is_skipped_with_one_notice():
    frames, _, _ = websocket(TWILIO_START, "{", {"event": "media"}, media(1, 0))
    assert (notes_of(frames), len(audio_of(frames))) == (["bad_message"], 160)


def test_an_oversized_message_says_so():
    assert notes_of(websocket(bytes(2**20 + 1))[0]) == ["message_limit"]


FIELDS = """event start media payload track timestamp chunk sampleRate mixType format metadata
mediaFormat encoding customParameters role callSid media_format call_sid callId tracks"""
KEYS = st.sampled_from(FIELDS.split())
VALUES = (
    st.none()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | KEYS
    | st.sampled_from(["MEDIA_START", "ulaw", "AAAA", 8000])
)
JSON = st.recursive(
    VALUES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=10,
)


@given(
    st.lists(
        JSON
        | st.binary(max_size=9)
        | st.just(TWILIO_START)
        | st.builds(media, st.integers(), st.floats()),
        max_size=6,
    )
)
def test_no_message_ends_a_call(messages):
    frames, _, call = websocket(*messages)
    assert not call.finished
    assert all(0 < duration_s < 10**5 for duration_s, _, _ in gaps_of(frames))


@given(
    st.sampled_from([AudioSocketSession, WebSocketSession]),
    st.integers(0, 200),
    st.binary(max_size=200),
    st.integers(1, 50),
)
def test_any_bytes_cut_anywhere_give_the_same_audio(kind, n_valid, junk, size):
    data = (upgrade("/?rate=8000") if kind is WebSocketSession else audiosocket(0x10, b"ab"))[
        :n_valid
    ] + junk
    assert audio_of(feed(kind, data, size)[0]) == audio_of(feed(kind, data)[0])
