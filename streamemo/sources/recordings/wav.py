"""Find the audio in a WAV file, whose stated sizes are often wrong, on a pipe and after a crash."""

import struct
from collections.abc import Iterator

from streamemo.audio.formats import FRAME_SIZES, Format, check_channels
from streamemo.errors import SourceError
from streamemo.sources.recordings.bytestream import SIGNATURE_BYTES, ByteStream, Part, Signature
from streamemo.sources.recordings.containers import PROBE_BYTES, WAV, frames_in, identify
from streamemo.sources.recordings.reader_output import CUT_OFF, Block, Piece

# Writers that cannot seek back put 0 or a size this large; both mean "read to the end".
UNKNOWN_SIZE = 0x7FFF0000
LARGEST_FORMAT_CHUNK = 1024
SLACK_BYTES = 64  # some writers count the header in the audio's size
TRAILER_BYTES = 512  # so little after the stated end is a tag or padding, not more audio
_TAG_CHUNKS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML", b"JUNK", b"afsp", b"_PMX")
_LIST = Signature(b"LIST", rb"..\0\0(?:INFO|adtl)")
_EXTENSIBLE, _G721 = 0xFFFE, 0x40
_CODECS = {
    **{(1, 8): "u8", (1, 16): "s16le", (1, 24): "s24le", (1, 32): "s32le"},
    **{(3, 32): "f32le", (3, 64): "f64le", (6, 8): "alaw", (7, 8): "mulaw"},
}
_BIG_ENDIAN: dict[str | None, str] = {
    "s16le": "s16be",
    "u8": "u8",
    "alaw": "alaw",
    "mulaw": "mulaw",
}
_SWAPPED_HALVES = bytes(byte >> 4 | byte << 4 & 0xF0 for byte in range(256))


def read_wav(stream: ByteStream) -> Iterator[Piece]:
    """Reads up to the stream's end, or to the next file that was joined to this one."""
    chunks = _Chunks(stream)
    description = chunks.description
    tag, n_channels, sample_rate, _, _, bits = struct.unpack_from(
        f"{chunks.order}HHIIHH", description
    )
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(description[24:26], "big" if chunks.order == ">" else "little")
    audio = chunks.audio()
    codec = _CODECS.get((tag, bits))
    if chunks.order == ">" and not (codec := _BIG_ENDIAN.get(codec)):
        raise SourceError("a big-endian WAV must be 8 or 16 bits: convert it with sox")
    if codec:
        yield from read_raw(audio, Format(codec, sample_rate), n_channels)
    else:
        from streamemo.sources.recordings.decoding import decode

        if tag == _G721:  # libsndfile, which writes it, puts the first sample in the low bits
            audio = (data.translate(_SWAPPED_HALVES) for data in audio)
        header = struct.pack("<4si4s4sI", b"RIFF", -1, b"WAVE", b"fmt ", len(description))
        header += description + bytes(len(description) % 2) + struct.pack("<4si", b"data", -1)
        yield from decode(Part(ByteStream(lambda _: next(audio, b"")), (), header), WAV, stream)
    if chunks.is_cut_off:
        yield CUT_OFF


def read_raw(audio: Iterator[bytes], audio_format: Format, n_channels: int) -> Iterator[Block]:
    """From bytes cut anywhere."""
    check_channels(n_channels)
    stride, rest = FRAME_SIZES[audio_format.codec][0] * n_channels, b""
    for data in audio:
        data = rest + data
        whole = len(data) - len(data) % stride
        if whole:
            yield Block(audio_format, n_channels, data[:whole])
        rest = data[whole:]


class _Chunks:
    """Making one reads the header, up to the first byte of audio."""

    def __init__(self, stream: ByteStream) -> None:
        self.description, self.is_cut_off = b"", False
        self._stream = stream
        self.order = ">" if stream.peek(4) == b"RIFX" else "<"
        self._end = stream.position + 8 + self._number(stream.peek(8)[4:])
        stream.skip(12)
        long_size = 0
        while (chunk := self._next_header())[0] != b"data":
            kind, size = chunk
            if kind == b"fmt " and 16 <= size <= LARGEST_FORMAT_CHUNK:
                self.description = stream.peek(size)
            elif kind == b"ds64":  # RF64 keeps the audio's size here
                long_size = int.from_bytes(stream.peek(16)[8:], "little")
            stream.skip(size)
        if not self.description:
            raise SourceError("the WAV header does not state a format")
        self._size = chunk[1] if chunk[1] < UNKNOWN_SIZE else long_size

    def audio(self) -> Iterator[bytes]:
        stream = self._stream
        stated = Part(stream, WAV.signatures, size=self._size)
        yield from iter(stated.read, b"")
        self.is_cut_off = stated.n_left > SLACK_BYTES
        while True:
            while size := self._size_of_tag():
                stream.skip(size)
            ahead = stream.peek(SIGNATURE_BYTES)
            if not ahead or identify(ahead):
                return
            if self._size and len(stream.peek(TRAILER_BYTES)) < TRAILER_BYTES:
                stream.skip(TRAILER_BYTES)
                return
            if self._size and stream.file and _is_mp3_or_aac(stream.peek(PROBE_BYTES)):
                return
            # The writer went on past the size that it stated.
            if not (data := (more := Part(stream, (*WAV.signatures, _LIST))).read()):
                return
            yield data
            yield from iter(more.read, b"")

    def _number(self, data: bytes) -> int:
        return int.from_bytes(data, "big" if self.order == ">" else "little")

    def _next_header(self) -> tuple[bytes, int]:
        if self._stream.peek(1) == b"\0":  # pads a chunk of odd size; some writers leave it out
            self._stream.skip(1)
        header = self._stream.peek(8)
        if len(header) < 8:
            raise SourceError("the WAV header is cut off")
        if not _is_name(header[:4]):
            raise SourceError("the WAV header is damaged")
        self._stream.skip(8)
        return header[:4], self._number(header[4:])

    def _size_of_tag(self) -> int:
        """Of the chunk that comes next, or of its padding; 0 if it may be audio.

        Audio can look like a chunk's name, so an unknown one must also fit the file's stated size.
        """
        ahead = self._stream.peek(1 + SIGNATURE_BYTES)
        for pad in range(1 + ahead.startswith(b"\0")):
            kind, size = ahead[pad : pad + 4], self._number(ahead[pad + 4 : pad + 8])
            if identify(ahead[pad:]):
                return pad
            fits = self._stream.position + pad + 8 + size <= self._end < UNKNOWN_SIZE
            if _is_name(kind) and size < 1 << 24 and (fits or kind in _TAG_CHUNKS):
                return pad + 8 + size
        return 0


def _is_mp3_or_aac(head: bytes) -> bool:
    if not head.startswith(b"\xff"):
        return False
    from streamemo.sources.recordings.decoding import holds_frames

    return holds_frames(head, frames_in(head))


def _is_name(kind: bytes) -> bool:
    return len(kind) == 4 and all(32 <= byte < 127 for byte in kind)
