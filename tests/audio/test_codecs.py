import io

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamemo.audio.codecs import decode_pcm, make_decoder
from streamemo.audio.conceal import conceal
from streamemo.audio.formats import Format
from streamemo.errors import SourceError
from tests.helpers import voice


@pytest.mark.parametrize(
    ("codec", "subtype", "endian"),
    [
        ("mulaw", "ULAW", "LITTLE"),
        ("alaw", "ALAW", "LITTLE"),
        ("u8", "PCM_U8", "LITTLE"),
        ("s16le", "PCM_16", "LITTLE"),
        ("s16be", "PCM_16", "BIG"),
        ("s24le", "PCM_24", "LITTLE"),
        ("s32le", "PCM_32", "LITTLE"),
    ],
)
def test_every_byte_decodes_as_libsndfile_does(codec, subtype, endian):
    data = bytes(range(256)) * 3
    layout = {"samplerate": 8000, "channels": 1, "subtype": subtype, "endian": endian}
    expected = soundfile.read(io.BytesIO(data), dtype="float32", format="RAW", **layout)[0]
    np.testing.assert_array_equal(decode_pcm(data, codec), expected)


@pytest.mark.parametrize(
    ("packet", "n_samples"), [(b"\x78", 960), (b"\x19", 5760), (b"\x83\x03", 360), (b"", 0)]
)
def test_an_opus_packet_states_its_length(packet, n_samples):
    assert Format("opus", 48000).n_samples(packet) == n_samples


def test_a_damaged_payload_keeps_its_place_and_the_decoder_goes_on():
    decode = make_decoder(Format("g729", 8000))
    assert len(decode([bytes(20), bytes(2), b"", bytes(12)])) == 240


def test_an_impossible_rate_is_refused():
    with pytest.raises(SourceError, match="8 Hz"):
        Format("s16le", 8)


def test_concealment_continues_a_steady_voice():
    samples = voice(125, 0.1)
    np.testing.assert_allclose(conceal(samples[:240], 160), samples[240:400], atol=1e-3)


def packed(frames, n_bits):
    """RTP's layout with no padding, from frames as an AMR file has them."""
    last = len(frames) - 1
    bits = "1111" + "".join(f"{n < last:b}{f[0] >> 2 & 31:05b}" for n, f in enumerate(frames))
    bits += "".join("".join(f"{byte:08b}" for byte in frame[1:])[:n_bits] for frame in frames)
    return (int(bits, 2) << -len(bits) % 8).to_bytes(-(-len(bits) // 8))


@pytest.mark.parametrize(
    ("suffix", "codec", "rate", "mode", "n_bits"),
    [
        ("amr-nb", "amr", 8000, 0, 95),
        ("amr-nb", "amr", 8000, 7, 244),
        ("amr-wb", "amr_wb", 16000, 2, 253),
    ],
)
def test_amr_in_either_layout_is_what_its_file_is(suffix, codec, rate, mode, n_bits):
    size, rng = -(-n_bits // 8), np.random.default_rng(0)
    bodies = [int.from_bytes(rng.bytes(size)) >> -n_bits % 8 << -n_bits % 8 for _ in range(12)]
    frames = [bytes([mode << 3 | 4]) + body.to_bytes(size) for body in bodies]
    head = b"#!AMR-WB\n" if suffix == "amr-wb" else b"#!AMR\n"
    with av.open(io.BytesIO(head + b"".join(frames))) as file:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in file.decode()])
    aligned = [b"\xf0" + frame for frame in frames]
    for payloads in (aligned, [packed([f], n_bits) for f in frames], [packed(frames, n_bits)]):
        np.testing.assert_array_equal(make_decoder(Format(codec, rate))(payloads), expected)


def test_amrs_comfort_noise_is_silence():
    assert make_decoder(Format("amr", 8000))([b"\xf0\x44" + bytes(5)]).tolist() == [0] * 160


@given(st.sampled_from(["amr", "speex"]), st.binary(max_size=40))
def test_any_payload_has_a_length_and_decodes_without_a_fault(codec, payload):
    audio_format = Format(codec, 8000)
    assert audio_format.n_samples(payload) in range(0, 8001, 160)
    assert len(make_decoder(audio_format)([payload])) % 160 == 0
