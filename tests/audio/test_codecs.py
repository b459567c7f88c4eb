import io

import numpy as np
import pytest
import soundfile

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
