"""How audio is laid out in bytes, and how long a given payload lasts."""

import msgspec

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

# Samples at 48 kHz in one Opus frame, by configuration number (RFC 6716, section 3.1).
_OPUS_FRAME = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


class Format(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One channel's encoding."""

    codec: str
    sample_rate: int

    def __post_init__(self) -> None:
        check_rate(self.sample_rate)

    def n_samples(self, payload: bytes) -> int:
        if self.codec == "opus":
            return _opus_samples(payload)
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


def _opus_samples(packet: bytes) -> int:
    if not packet:
        return 0
    code = packet[0] & 3
    n_frames = (1, 2, 2)[code] if code < 3 else int.from_bytes(packet[1:2]) & 0x3F
    return n_frames * _OPUS_FRAME[packet[0] >> 3]
