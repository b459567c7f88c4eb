"""How audio is laid out in bytes, and how long a given payload lasts."""

import msgspec

from streamemo.audio.codec_frames import AMR_CODECS, amr_frames, count_speex_frames, opus_samples
from streamemo.errors import SourceError

LOWEST_RATE, HIGHEST_RATE = 4000, 384_000
MOST_CHANNELS = 64

SAMPLE_BYTES = {
    **dict.fromkeys(["mulaw", "alaw", "u8"], 1),
    **dict.fromkeys(["s16le", "s16be"], 2),
    "s24le": 3,
    **dict.fromkeys(["s32le", "f32le"], 4),
    "f64le": 8,
}
COMPRESSED_RATES = {"g722": 16000, "g729": 8000, "gsm": 8000, "opus": 48000}
# Bytes and samples in one frame of each codec whose frames have a fixed size.
FRAME_SIZES = {"g722": (1, 2), "g729": (10, 80), "gsm": (33, 160), "vox": (1, 2)}
FRAME_SIZES |= {codec: (size, 1) for codec, size in SAMPLE_BYTES.items()}


class Format(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One channel's encoding."""

    codec: str
    sample_rate: int

    def __post_init__(self) -> None:
        check_rate(self.sample_rate)

    def n_samples(self, payload: bytes) -> int:
        if self.codec == "opus":
            return opus_samples(payload)
        if self.codec in AMR_CODECS:
            return len(amr_frames(payload, self.codec)) * self.sample_rate // 50
        if self.codec == "speex":
            return count_speex_frames(payload) * self.sample_rate // 50
        n_bytes, n_samples = FRAME_SIZES[self.codec]
        return len(payload) // n_bytes * n_samples

    def duration_s(self, payload: bytes) -> float:
        return self.n_samples(payload) / self.sample_rate


def check_rate(sample_rate: int) -> None:
    if not LOWEST_RATE <= sample_rate <= HIGHEST_RATE:
        raise SourceError(
            f"a sample rate of {sample_rate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz"
        )


def check_channels(n_channels: int) -> None:
    if not 1 <= n_channels <= MOST_CHANNELS:
        raise SourceError(f"{n_channels} channels is outside 1 to {MOST_CHANNELS}")
