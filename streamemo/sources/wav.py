"""Parse a stream of WAV or raw audio, cut anywhere. No I/O."""

import math
import struct

from streamemo.audio.codecs import missing_extra
from streamemo.audio.formats import Format
from streamemo.errors import SourceError
from streamemo.sources.frames import Frame
from streamemo.sources.options import FeedOptions
from streamemo.sources.tracks import Tracks

MAGIC = (b"RIFF", b"RF64")
CAPTURE_MAGIC: tuple[bytes, ...] = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a")
CAPTURE_MAGIC += tuple(magic[::-1] for magic in CAPTURE_MAGIC)
OTHER_FORMATS = dict.fromkeys(CAPTURE_MAGIC, "a capture") | {
    b"fLaC": "FLAC",
    b"OggS": "Ogg",
    b"ID3": "MP3",
    b"FORM": "AIFF",
    b".snd": "AU",
}
# Writers that cannot seek back put 0 or a size this large; both mean "read to the end".
UNKNOWN_SIZE = 0x7FFF0000
LARGEST_FORMAT_CHUNK = 1024
_EXTENSIBLE = 0xFFFE
_CODECS = {
    **{(1, 8): "u8", (1, 16): "s16le", (1, 24): "s24le", (1, 32): "s32le"},
    **{(3, 32): "f32le", (3, 64): "f64le", (6, 8): "alaw", (7, 8): "mulaw", (0x31, 0): "gsm_ms"},
}


class WavParser:
    """Several WAV files in a row, as `cat` gives them, are a set of streams each."""

    def __init__(
        self, out: list[Frame], name: str, options: FeedOptions, patience_s: float | None = None
    ) -> None:
        self.tracks: Tracks | None = None
        self._out, self._name, self._options, self._patience_s = out, name, options, patience_s
        self._buffer = b""
        self._in_wav = False
        self._layout: tuple[Format, int] | None = None
        self._audio_left: float = 0
        self._skip_left = 0

    def feed(self, data: bytes) -> None:
        self._buffer += data
        while self._buffer and self._step():
            pass

    def close(self) -> None:
        if self.tracks is None and self._in_wav:
            raise SourceError("the WAV header is cut off")
        if self.tracks is None and self._buffer:
            self._start_raw()
            self._step()
        if self.tracks:
            self.tracks.close("end_of_input")

    def _step(self) -> bool:
        """Consume the next piece, if all of it has come."""
        if self._audio_left and self.tracks:
            audio = self._take(int(min(self._audio_left, len(self._buffer))))
            self._audio_left -= len(audio)
            self.tracks.audio(audio)
        elif self._skip_left:
            self._skip_left -= len(self._take(self._skip_left))
        elif len(self._buffer) < 12:
            return False
        elif (at := self._buffer.find(b"WAVE", 8, 13)) > 0 and self._buffer[
            at - 8 : at - 4
        ] in MAGIC:
            self._take(at + 4)
            self._in_wav, self._layout = True, None
        elif not self._in_wav:
            self._start_raw()
        else:
            return self._chunk()
        return True

    def _chunk(self) -> bool:
        self._refuse_other_formats()
        kind, size = struct.unpack_from("<4sI", self._buffer)
        if self._buffer[0] == 0:  # pads a chunk of odd size; some writers leave it out
            self._take(1)
        elif kind == b"fmt ":
            if not 16 <= size <= LARGEST_FORMAT_CHUNK:
                raise SourceError("the WAV header is damaged")
            if len(self._buffer) < 8 + size:
                return False
            self._layout = _parse_format(self._take(8 + size)[8:])
        elif kind == b"data":
            if self._layout is None:
                raise SourceError("the WAV header does not state a format")
            self._take(8)
            self._start(*self._layout, size if 0 < size < UNKNOWN_SIZE else math.inf)
        elif all(32 <= byte < 127 for byte in kind):
            self._skip_left = 8 + size
        elif self.tracks:  # no chunk: the writer stated a size and then went on past it
            self._audio_left = math.inf
        else:
            raise SourceError("the WAV header is damaged")
        return True

    def _refuse_other_formats(self) -> None:
        for magic, kind in OTHER_FORMATS.items():
            if self._buffer.startswith(magic) and not self._buffer.startswith(b"ID3 "):  # a WAV tag
                raise SourceError(f"{kind} cannot be piped: name the file instead")

    def _start_raw(self) -> None:
        self._refuse_other_formats()
        self._start(self._options.raw_format(), self._options.n_channels, math.inf)

    def _start(self, audio_format: Format, n_channels: int, size: float) -> None:
        if self.tracks:
            self.tracks.close("end_of_input")
        self.tracks = Tracks(
            self._out,
            self._name,
            self._name,
            audio_format,
            n_channels,
            roles=self._options.roles,
            patience_s=self._patience_s,
        )
        self._audio_left = size

    def _take(self, n_bytes: int) -> bytes:
        taken, self._buffer = self._buffer[:n_bytes], self._buffer[n_bytes:]
        return taken


def _parse_format(chunk: bytes) -> tuple[Format, int]:
    tag, n_channels, sample_rate, _, _, bits = struct.unpack_from("<HHIIHH", chunk)
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(chunk[24:26], "little")
    codec = _CODECS.get((tag, bits)) or _CODECS.get((tag, 0))
    if codec is None:
        raise SourceError(f"WAV encoding {tag:#x} ({bits} bits) cannot be piped: convert it to PCM")
    if problem := missing_extra(codec):
        raise SourceError(problem)
    return Format(codec, sample_rate), n_channels
