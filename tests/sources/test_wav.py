import contextlib
import io
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamemo.errors import SourceError
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.bytestream import ByteStream
from streamemo.sources.recordings.reader import read_recording
from streamemo.sources.recordings.reader_output import CUT_OFF, Block
from tests.helpers import pieces, voice

STEREO = np.random.default_rng(0).uniform(-1, 1, (1001, 2))
TAG = b"LIST\x05\0\0\0INFOx\0"


def wav(samples=STEREO[:, 0], subtype="PCM_16", container="WAV"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, 8000, subtype, format=container)
    return buffer.getvalue()


def read(*chunks, **options):
    """As from a pipe that brings these chunks."""
    rest = iter(chunks)
    return list(read_recording(ByteStream(lambda _: next(rest, b"")), "", FeedOptions(**options)))


def audio_of(found):
    return b"".join(piece.data for piece in found if isinstance(piece, Block))


def resized(data, size):
    at = data.index(b"data") + 4
    return (
        b"RIFF"
        + struct.pack("<I", (at + size - 4) % 2**32)
        + data[8:at]
        + struct.pack("<I", size)
        + data[at + 4 :]
    )


@given(
    st.sampled_from(["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]),
    st.sampled_from(["WAV", "WAVEX", "RF64"]),
    st.integers(1, 200),
)
def test_each_channel_is_read_however_the_bytes_are_cut(subtype, container, size):
    data = wav(STEREO, subtype, container)
    samples = np.concatenate([block.samples() for block in read(*pieces(data, size))])
    np.testing.assert_allclose(samples, soundfile.read(io.BytesIO(data))[0], atol=1e-6)


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32", "IMA_ADPCM", "MS_ADPCM"])
def test_compressed_audio_is_read_as_libsndfile_wrote_it_with_nothing_added(subtype):
    samples = voice(150, 0.99, 0.1, 2)  # an odd number of GSM blocks, so the file is padded
    decoded = np.concatenate([block.samples()[:, 0] for block in read(wav(samples, subtype))])
    assert np.corrcoef(samples, decoded[: len(samples)])[0, 1] > 0.9
    assert np.abs(decoded[len(samples) + 320 :]).max(initial=0) < 0.05


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 0x7FFF0000])
def test_a_placeholder_size_means_to_the_end(size):
    found = read(resized(wav(), size) + TAG)
    assert (audio_of(found), CUT_OFF in found) == (wav()[44:], False)


@given(st.sampled_from(["PCM_16", "ULAW"]), st.integers(1, 200), st.sampled_from([0, 1e-3, 1]))
def test_audio_past_an_understated_size_is_read_whatever_it_looks_like(subtype, half_size, gain):
    data = wav(gain * STEREO[1:, 0], subtype)
    assert audio_of(read(resized(data, 2 * half_size))) == audio_of(read(data))


@pytest.mark.parametrize(
    "trailer", [TAG, b"TAG" + bytes(125), bytes(100), b"bext\0\x10\0\0" + bytes(4096)]
)
def test_chunks_and_tags_around_the_audio_are_not_audio(trailer):
    data = wav()
    found = read(data[:36] + TAG + data[36:] + trailer)
    assert (audio_of(found), {type(piece) for piece in found}) == (data[44:], {Block})


@given(st.sampled_from([2002, 0, 0xFFFFFFFF, 500]), st.integers(1, 300))
def test_files_in_a_row_are_parts_whatever_size_the_first_states(size, n_bytes):
    found = read(*pieces(resized(wav(), size) + wav(), n_bytes))
    assert audio_of(found) == wav()[44:] * 2
    assert [type(p).__name__ for p in found if not isinstance(p, Block)] == ["NextPart"]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (bytes(100), {}, "--format"),
        (bytes(100), {"codec": "s16le"}, "--rate"),
        (wav()[:30], {}, "cut off"),
        (wav()[:20] + b"\x77\x77" + wav()[22:], {}, "not supported"),
    ],
    ids=range(4),
)
def test_what_cannot_be_read_gets_its_cause(data, options, cause):
    with pytest.raises(SourceError, match=cause):
        read(data, **options)


@given(st.integers(0, 60), st.binary(max_size=12), st.integers(1, 50))
def test_any_damage_is_read_or_refused_the_same_however_it_is_cut(at, junk, size):
    data = wav()[:at] + junk + wav()[at + len(junk) :]
    results = []
    for chunks in ([data], pieces(data, size)):
        results.append(None)
        with contextlib.suppress(SourceError):
            results[-1] = len(audio_of(read(*chunks)))
    assert results[0] == results[1]
    assert at < 44 or results[0] == 2002


def test_big_endian():
    soundfile.write(buffer := io.BytesIO(), STEREO, 8000, "PCM_16", "BIG", "WAV")
    np.testing.assert_array_equal(
        read(buffer.getvalue())[0].samples(), read(wav(STEREO))[0].samples()
    )
