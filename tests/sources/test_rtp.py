import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.errors import SourceError
from streamemo.sources.frames import Close, Open, Reformat, Unread
from streamemo.sources.options import FeedOptions
from streamemo.sources.rtp.flow_description import FlowDescription
from streamemo.sources.rtp.packet import parse_goodbyes, parse_rtp
from streamemo.sources.rtp.payloads import STATIC_PAYLOADS, parse_mapping
from streamemo.sources.rtp.receiver import Receiver
from tests.helpers import audio_of, bye, gaps_of, notes_of, pieces, rtp, rtp_stream

AUDIO = random.Random(0).randbytes(160 * 40)
PACKETS = rtp_stream(AUDIO)
SENDER = ("127.0.0.1", 5000)


def receive(packets, *mappings, roles=(), call=None, idle_s=30):
    """One packet every 20 ms. A number among them is a wait."""
    media = FlowDescription(STATIC_PAYLOADS | dict(map(parse_mapping, mappings)), call, roles)
    receiver, now_s = (
        Receiver("rtp", FeedOptions(idle_s=idle_s), lambda *_: media, expects_rtp=True),
        0.0,
    )
    for packet in packets:
        now_s += 0.02 if isinstance(packet, bytes) else packet
        if isinstance(packet, bytes):
            receiver.receive(packet, SENDER, ("127.0.0.1", 4000), now_s)
        receiver.tick(now_s)
    receiver.close("shutdown")
    return receiver.frames


def of(kind, frames):
    return [frame for frame in frames if isinstance(frame, kind)]


def test_csrcs_extensions_and_padding_are_not_audio():
    packet = rtp(1, 2, bytes(8) + b"\xbe\xde\0\1" + bytes(4) + b"voice" + b"\0\0\3", flags=0xB2)
    assert parse_rtp(packet).payload == b"voice"
    assert [parse_rtp(packet[:size]) for size in range(28)] == [None] * 28


@given(st.integers(0, 65535), st.integers(0, 2**32 - 1), st.randoms(use_true_random=False))
def test_jitter_duplicates_and_wrap_around_leave_the_audio_whole(sequence, timestamp, rng):
    packets = list(enumerate(rtp_stream(AUDIO, sequence, timestamp)))
    arrivals = [(n + rng.uniform(0, 3), p) for n, p in packets + rng.sample(packets, 4)]
    frames = receive(packet for _, packet in sorted(arrivals))
    assert (audio_of(frames), gaps_of(frames)) == (AUDIO, [])


def test_counters_wrap():
    frames = receive(rtp_stream(AUDIO, 65530, 2**32 - 800))
    assert (audio_of(frames), gaps_of(frames)) == (AUDIO, [])


def test_loss_is_a_counted_gap_and_a_very_late_packet_stays_lost():
    frames = receive([*PACKETS[:12], *PACKETS[14:], PACKETS[12]])
    assert gaps_of(frames) == [(0.04, True, 2)]
    assert len(audio_of(frames)) == 38 * 160


def test_suppressed_silence_and_comfort_noise_are_not_loss():
    noise = rtp(40, 6400, b"\x40", payload_type=13)
    frames = receive([*PACKETS, noise, 6, *rtp_stream(AUDIO, 41, 6400 + 48000)])
    assert (gaps_of(frames), notes_of(frames)) == ([(6, False, 0)], [])


def test_key_presses_are_neither_audio_nor_loss():
    keys = [rtp(40 + n, 6400, b"\x05\x0a\x00\xa0", payload_type=101) for n in range(5)]
    frames = receive([*PACKETS, *keys, *rtp_stream(AUDIO, 45, 7200)])
    assert (audio_of(frames), gaps_of(frames), notes_of(frames)) == (
        AUDIO * 2,
        [(0.1, False, 0)],
        [],
    )


def test_restarted_counters_are_followed_on_the_clock():
    frames = receive([*PACKETS, 1, *rtp_stream(AUDIO, 30000, 10**9)])
    assert (audio_of(frames), gaps_of(frames)) == (AUDIO * 2, [(1, False, 0)])


@pytest.mark.parametrize("sequence", [1290, 2900, 40000, 10, 65500])
@pytest.mark.parametrize("timestamp", [6400, 90_000_000])
def test_renumbering_is_not_loss(sequence, timestamp):
    frames = receive(PACKETS + rtp_stream(AUDIO, sequence, timestamp))
    assert (audio_of(frames), gaps_of(frames)) == (AUDIO * 2, [])


@pytest.mark.parametrize("n_lost", [1250, 4000])
def test_a_long_loss_is_still_loss(n_lost):
    frames = receive(
        [*PACKETS, n_lost / 50, *rtp_stream(AUDIO, 40 + n_lost, 6400 + 160 * n_lost)], idle_s=99
    )
    assert gaps_of(frames) == [(n_lost / 50, True, n_lost)]


def test_a_jump_of_both_counters_in_no_time_is_not_loss():
    frames = receive(PACKETS + rtp_stream(AUDIO, 1290, 160 * 1290))
    assert (audio_of(frames), gaps_of(frames)) == (AUDIO * 2, [])


def test_a_named_call_keeps_its_stream_across_a_new_ssrc_unless_both_are_sending():
    other = rtp_stream(AUDIO, 777, 5, ssrc=2)
    frames = receive([*PACKETS, 2, *other], call="c")
    assert (len(of(Open, frames)), audio_of(frames), gaps_of(frames)) == (
        1,
        AUDIO * 2,
        [(2, False, 0)],
    )
    together = [packet for pair in zip(PACKETS[20:], other, strict=False) for packet in pair]
    assert len(of(Open, receive(PACKETS[:20] + together, call="c"))) == 2


@pytest.mark.parametrize(
    ("payload_type", "n_ticks", "n_channels", "apart_s", "rate"),
    [
        (10, 160, 1, 0.02, 8000),
        (11, 160, 1, 0.02, 8000),
        (11, 160, 1, 0.01, 16000),
        (10, 320, 1, 0.02, 16000),
        (10, 240, 1, 0.03, 8000),
        (10, 160, 1, 0.0001, 8000),
        (11, 441, 1, 0.01, 44100),
        (10, 365, 2, 365 / 44100, 44100),
        (10, 365, 2, 0.0001, 44100),
    ],
)
def test_l16_has_the_rate_that_its_timing_shows(payload_type, n_ticks, n_channels, apart_s, rate):
    payload = AUDIO[: 2 * n_ticks * n_channels]
    packets = [(rtp(n, n * n_ticks, payload, payload_type), apart_s - 0.02) for n in range(200)]
    frames = receive(step for pair in packets for step in pair)
    assert [frame.format.sample_rate for frame in of(Open, frames)] == [rate] * n_channels
    assert (len(audio_of(frames)), gaps_of(frames)) == (200 * len(payload), [])


def test_time_in_a_codec_that_cannot_be_decoded_is_accounted_for():
    foreign = rtp_stream(AUDIO, 40, 6400, payload_type=110)
    frames = receive(PACKETS + foreign + rtp_stream(AUDIO, 80, 12800))
    assert sum(frame.duration_s for frame in of(Unread, frames)) == pytest.approx(0.8)
    assert (notes_of(frames), gaps_of(frames)) == (["unknown_payload"], [])


def test_stun_and_rtcp_beside_the_audio_get_no_notice():
    stun, report = b"\0\1\0\0\x21\x12\xa4\x42" + bytes(12), b"\x80\xc8\0\6" + bytes(24)
    assert notes_of(receive([stun, report, b""] * 9)) == []


def test_a_new_ssrc_starts_a_new_stream_and_the_old_one_times_out():
    frames = receive([*PACKETS, 29, *rtp_stream(AUDIO * 2, 777, 5, ssrc=2)])
    assert len({frame.name for frame in of(Open, frames)}) == 2
    assert [frame.reason for frame in of(Close, frames)] == ["idle", "shutdown"]


def test_a_new_payload_type_continues_the_stream():
    frames = receive(PACKETS + rtp_stream(AUDIO, 40, 6400, payload_type=8))
    assert len(of(Open, frames)) == 1
    assert [frame.format.codec for frame in of(Reformat, frames)] == ["alaw"]


def test_bye_ends_its_stream_only():
    frames = receive([*PACKETS, *rtp_stream(AUDIO, ssrc=2), bye(2)])
    first, second = (frame.stream for frame in of(Open, frames))
    assert [(f.stream, f.reason) for f in of(Close, frames)] == [
        (second, "bye"),
        (first, "shutdown"),
    ]


def test_strays_do_not_make_a_stream():
    assert receive([PACKETS[0], PACKETS[0], PACKETS[1], 3, PACKETS[2], b"hello", bye(9)]) == []


def test_an_unknown_payload_type_gives_one_notice_and_a_mapping_decodes_it():
    packets = [rtp(n, 80 * n, p, payload_type=118) for n, p in enumerate(pieces(AUDIO, 160))]
    (note,) = receive(packets)
    assert (note.kind, "--payload 118=" in note.message) == ("unknown_payload", True)
    assert audio_of(receive(packets, "118=l16/16000")) == AUDIO


@pytest.mark.parametrize(
    ("payload_type", "size"), [(0, 164), (8, 170), (3, 43), (18, 30), (18, 24)]
)
def test_encrypted_audio_gives_one_notice_and_next_to_no_samples(payload_type, size):
    frames = receive(rtp(n, 160 * n, AUDIO[:size], payload_type) for n in range(50))
    assert notes_of(frames) == ["encrypted"]
    assert len(audio_of(frames)) <= 3 * size


def test_stalled_timestamps_are_not_encryption_and_clear_audio_is_taken_up_again():
    stalled = [rtp(40 + n, 6400, AUDIO[:160]) for n in range(5)]
    assert notes_of(receive(PACKETS + stalled + rtp_stream(AUDIO, 45, 6560))) == []
    encrypted = [rtp(n, 160 * n, bytes(170)) for n in range(40)]
    assert audio_of(receive(encrypted + rtp_stream(AUDIO * 2, 40, 6400))).endswith(AUDIO)


def test_stereo_l16_is_two_streams_with_their_roles():
    packets = [rtp(n, 40 * n, b"LLRR" * 40, payload_type=10) for n in range(10)]
    frames = receive(packets, roles=("caller", "agent"))
    caller, agent = of(Open, frames)
    assert (caller.role, agent.role, caller.call) == ("caller", "agent", agent.call)
    assert audio_of(f for f in frames if f.stream == agent.stream) == b"RR" * 400


def test_two_roles_are_not_guessed_for_one_channel():
    frames = receive(PACKETS, roles=("caller", "agent"))
    assert of(Open, frames)[0].role == "unknown"


@pytest.mark.parametrize(
    "text", ["118", "x=L16/8000", "200=PCMU", "96=L16", "96=EVS/16000", "96=L16/1"]
)
def test_a_bad_mapping_is_refused(text):
    with pytest.raises(SourceError):
        parse_mapping(text)


HOSTILE = st.builds(
    rtp,
    st.integers(0, 12) | st.integers(0, 65535),
    st.integers(0, 2000) | st.integers(0, 2**32 - 1),
    st.binary(max_size=50),
    st.sampled_from([0, 3, 9, 10, 13, 18, 96, 101, 203]),
    st.just(2),
    st.sampled_from([0x80, 0x80, 0x80, 0x90, 0xA0, 0x81]),
)


@given(st.lists(HOSTILE | st.binary(max_size=30), max_size=60))
def test_no_packets_disturb_another_stream(junk):
    junk = [
        packet for packet in junk if 1 not in parse_goodbyes(packet) and packet[8:12] != b"\0\0\0\1"
    ]
    frames = receive([*PACKETS[:20], *junk, *PACKETS[20:]], "96=opus/48000/2")
    assert audio_of(f for f in frames if f.stream == frames[0].stream) == AUDIO
    assert len(of(Open, frames)) == len(of(Close, frames))
    assert all(duration_s >= 0 for duration_s, _, _ in gaps_of(frames))
