import contextlib
import io
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamemo.audio.codecs import decode_pcm
from streamemo.errors import SourceError
from streamemo.sources.frames import Audio, Open
from streamemo.sources.options import FeedOptions
from streamemo.sources.wav import WavParser
from tests.helpers import audio_of, pieces

STEREO = np.random.default_rng(0).uniform(-1, 1, (51, 2))


def wav(samples=STEREO[:, 0], subtype="PCM_16", container="WAV"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, 8000, subtype, format=container)
    return buffer.getvalue()


def read(*chunks, **options):
    parser = WavParser(frames := [], "in", FeedOptions(**options))
    for chunk in chunks:
        parser.feed(chunk)
    parser.close()
    return frames


@given(
    st.sampled_from(["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]),
    st.sampled_from(["WAV", "WAVEX", "RF64"]),
    st.integers(1, 200),
)
def test_each_channel_is_read_however_the_bytes_are_cut(subtype, container, size):
    data = wav(STEREO, subtype, container)
    frames = read(*pieces(data, size))
    opened = [frame for frame in frames if isinstance(frame, Open)]
    for channel, expected in zip(opened, soundfile.read(io.BytesIO(data))[0].T, strict=True):
        own = [f for f in frames if isinstance(f, Audio) and f.stream == channel.stream]
        np.testing.assert_allclose(
            decode_pcm(audio_of(own), channel.format.codec), expected, atol=1e-6
        )


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 0x7FFF0000])
def test_a_placeholder_size_means_to_the_end(size):
    data = wav()
    assert audio_of(read(data[:40] + struct.pack("<I", size) + data[44:])) == data[44:]


def test_chunks_around_the_audio_are_not_audio():
    data, odd = wav(), b"LIST\x05\0\0\0hello\0"
    assert audio_of(read(data[:36] + odd + data[36:] + odd)) == data[44:]


def test_files_in_a_row_are_streams_in_a_row():
    kinds = [type(frame).__name__ for frame in read(wav(subtype="ULAW") + wav())]
    assert kinds == ["Open", "Audio", "Close"] * 2


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (bytes(100), {}, "--format"),
        (bytes(100), {"codec": "s16le"}, "--rate"),
        (wav()[:30], {}, "cut off"),
        (wav(container="FLAC"), {"codec": "mulaw"}, "FLAC"),
        (wav(subtype="IMA_ADPCM"), {}, "convert"),
    ],
    ids=range(5),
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
