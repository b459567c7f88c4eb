"""Find the frames in a payload of a codec whose frames vary in size. A damaged one has none."""

# Samples at 48 kHz in one Opus frame, by configuration number (RFC 6716, section 3.1).
_OPUS_FRAME = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4
# Bits in a frame of each type (RFC 4867). After those of speech come comfort noise and no data.
_AMR_BITS = {
    "amr": {**dict(enumerate((95, 103, 118, 134, 148, 159, 204, 244, 39))), 15: 0},
    "amr_wb": {**dict(enumerate((132, 177, 253, 285, 317, 365, 397, 461, 477, 40))), 14: 0, 15: 0},
}
_FEWEST_SPEECH_BITS = 95
# Bits in a Speex frame's narrow band, and in each higher band, by their modes.
_SPEEX_BITS, _SPEEX_BAND_BITS = (5, 43, 119, 160, 220, 300, 364, 492, 79), (4, 36, 112, 192, 352)
_SPEEX_END = 15
MOST_FRAMES = 50
AMR_CODECS = tuple(_AMR_BITS)


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._number, self.n_left = int.from_bytes(data), 8 * len(data)

    def take(self, n_bits: int) -> int:
        """Past the end, it gives zeros and `n_left` is below zero."""
        self.n_left -= n_bits
        return self._number >> self.n_left & (1 << n_bits) - 1 if self.n_left >= 0 else 0

    def peek(self) -> int:
        return self._number >> self.n_left - 1 & 1 if self.n_left > 0 else 0


def opus_samples(packet: bytes) -> int:
    if not packet:
        return 0
    code = packet[0] & 3
    n_frames = (1, 2, 2)[code] if code < 3 else int.from_bytes(packet[1:2]) & 0x3F
    return n_frames * _OPUS_FRAME[packet[0] >> 3]


def amr_frames(payload: bytes, codec: str) -> list[bytes]:
    """As an AMR file has them, or empty where they hold no speech. Each lasts 20 ms.

    Only one of RTP's two layouts fits a payload's length, so SDP need not say which it has.
    """
    sizes = _AMR_BITS[codec]
    return _amr_frames(payload, sizes, is_aligned=True) or _amr_frames(payload, sizes, False)


def count_speex_frames(payload: bytes) -> int:
    """Each lasts 20 ms."""
    bits, n_frames = _Bits(payload), 0
    while bits.n_left >= 5 and (mode := bits.take(5)) != _SPEEX_END:
        if mode >= len(_SPEEX_BITS) or n_frames == MOST_FRAMES:
            return 0
        bits.take(_SPEEX_BITS[mode] - 5)
        while bits.peek():
            if (mode := bits.take(4) & 7) >= len(_SPEEX_BAND_BITS):
                return 0
            bits.take(_SPEEX_BAND_BITS[mode] - 4)
        n_frames += 1
    return n_frames if bits.n_left >= 0 else 0


def _amr_frames(payload: bytes, sizes: dict[int, int], is_aligned: bool) -> list[bytes]:
    bits, kinds, has_more = _Bits(payload), list[int](), True
    bits.take(4)  # the mode that the sender wants to receive
    padding = bits.take(4 * is_aligned)
    while has_more and len(kinds) < MOST_FRAMES:
        has_more = bool(bits.take(1))
        kinds.append(bits.take(5) >> 1)
        padding |= bits.take(2 * is_aligned)
    if padding or has_more or not sizes.keys() >= set(kinds):
        return []
    frames = []
    for kind in kinds:
        n_bits, n_spare = sizes[kind], -sizes[kind] % 8
        frame = (bits.take(n_bits) << n_spare).to_bytes((n_bits + n_spare) // 8)
        frames.append(bytes([kind << 3 | 4]) + frame if n_bits >= _FEWEST_SPEECH_BITS else b"")
        bits.take(n_spare * is_aligned)
    return frames if 0 <= bits.n_left < 8 else []
