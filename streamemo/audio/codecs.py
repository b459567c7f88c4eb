"""Turn payloads into float32 samples."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from streamemo.arrays import NO_SAMPLES, Floats
from streamemo.audio.codec_frames import AMR_CODECS, amr_frames
from streamemo.audio.formats import FRAME_SIZES, SAMPLE_BYTES, Format

Decoder = Callable[[Sequence[bytes]], Floats]


def _mulaw_table() -> Floats:
    code = ~np.arange(256) & 0xFF
    magnitude = ((((code & 15) << 3) + 0x84) << (code >> 4 & 7)) - 0x84
    return np.asarray(np.where(code & 0x80, -magnitude, magnitude) / 32768, np.float32)


def _alaw_table() -> Floats:
    code = np.arange(256) ^ 0x55
    segment, step = code >> 4 & 7, ((code & 15) << 4) + 8
    magnitude = np.where(segment, (step + 256) << np.maximum(segment - 1, 0), step)
    return np.asarray(np.where(code & 0x80, magnitude, -magnitude) / 32768, np.float32)


# The sample that each byte stands for.
BYTE_TABLES = {
    "mulaw": _mulaw_table(),
    "alaw": _alaw_table(),
    "u8": np.arange(-128, 128, dtype=np.float32) / 128,
}
_DTYPES = {"s16le": "<i2", "s16be": ">i2", "s32le": "<i4", "f32le": "<f4", "f64le": "<f8"}
_DECODERS = {"vox": "adpcm_ima_oki", "amr": "amrnb", "amr_wb": "amrwb"}


def decode_pcm(data: bytes, codec: str) -> Floats:
    """Whole samples of PCM or G.711 to float32, where full scale is 1."""
    if codec in BYTE_TABLES:
        return BYTE_TABLES[codec].take(np.frombuffer(data, np.uint8))
    if codec == "s24le":
        widened = np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), ((0, 0), (1, 0)))
        return decode_pcm(widened.tobytes(), "s32le")
    return to_float32(np.frombuffer(data, _DTYPES[codec]))


def to_float32(samples: np.ndarray) -> Floats:
    """Scale signed integers by their type's range; leave floats at their level."""
    if samples.dtype.kind == "i":
        scaled: Floats = samples.astype(np.float32)
        scaled *= 2.0 ** (1 - 8 * samples.itemsize)
        return scaled
    return samples.astype(np.float32, copy=False)


def make_decoder(audio_format: Format) -> Decoder:
    """A decoder for one stream: consecutive payloads in, mono samples out."""
    if audio_format.codec not in SAMPLE_BYTES:
        return _CompressedDecoder(audio_format)
    return lambda payloads: decode_pcm(b"".join(payloads), audio_format.codec)


class _CompressedDecoder:
    """These codecs carry state from one payload to the next."""

    def __init__(self, audio_format: Format) -> None:
        import av  # not before it is needed: it costs each worker 15 MB

        self._av, self._format = av, audio_format
        name = _DECODERS.get(audio_format.codec, audio_format.codec)
        self._context = cast(Any, av.CodecContext.create(name, "r"))
        self._context.sample_rate = audio_format.sample_rate
        self._context.layout = "mono"

    def __call__(self, payloads: Sequence[bytes]) -> Floats:
        return np.concatenate([NO_SAMPLES, *map(self._decode, payloads)])

    def _decode(self, payload: bytes) -> Floats:
        codec = self._format.codec
        if codec in AMR_CODECS:
            frames, size = amr_frames(payload, codec), self._format.sample_rate // 50
            return np.concatenate([NO_SAMPLES, *(self._samples(frame, size) for frame in frames)])
        if codec in FRAME_SIZES:  # G.729 may end with a 2-byte silence frame
            payload = payload[: len(payload) - len(payload) % FRAME_SIZES[codec][0]]
        return self._samples(payload, self._format.n_samples(payload))

    def _samples(self, data: bytes, n_samples: int) -> Floats:
        """What is damaged, or holds no speech, keeps its place on the timeline."""
        if data:  # an empty packet would tell the decoder that the stream has ended
            with contextlib.suppress(self._av.FFmpegError):
                frames = self._context.decode(self._av.Packet(data))
                return np.concatenate(
                    [NO_SAMPLES, *(to_float32(f.to_ndarray()[0]) for f in frames)]
                )
        return np.zeros(n_samples, np.float32)
