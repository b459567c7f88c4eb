"""Read a recording of any kind, whole, from a file or a pipe."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from streamemo.audio.codecs import make_decoder
from streamemo.audio.formats import SAMPLE_BYTES, Format
from streamemo.errors import SourceError
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.bytestream import SIGNATURE_BYTES, ByteStream, Part
from streamemo.sources.recordings.containers import (
    ID3,
    PROBE_BYTES,
    WAV,
    Container,
    ends_of,
    frames_in,
    identify,
)
from streamemo.sources.recordings.reader_output import CUT_OFF, DAMAGED, Block, NextPart, Piece
from streamemo.sources.recordings.wav import read_raw, read_wav

# Files with no header, as Asterisk and Dialogic name them. All are mono.
RAW_SUFFIXES = {
    **dict.fromkeys([".ulaw", ".ul", ".ulw", ".mu"], Format("mulaw", 8000)),
    **dict.fromkeys([".alaw", ".al", ".alw"], Format("alaw", 8000)),
    **dict.fromkeys([".sln", ".slin"], Format("s16le", 8000)),
    **{f".sln{khz}": Format("s16le", 1000 * khz) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": Format("s16le", 44100),
    ".g722": Format("g722", 16000),
    **{f".{codec}": Format(codec, 8000) for codec in ("g729", "gsm", "vox")},
}
_HEADED = (
    "aac aif aifc aiff amr au awb caf flac m4a mka mp3 mp4 oga ogg opus sph spx w64 wav webm wma"
)
AUDIO_SUFFIXES = {*RAW_SUFFIXES, *(f".{suffix}" for suffix in _HEADED.split())}
HEAD_BYTES = 256  # a file's own header may repeat its signature, but no file is shorter


def overridden_suffixes(names: Sequence[str], options: FeedOptions) -> frozenset[str]:
    """The extensions that `--format`, `--rate` and `--channels` must be meant to override, because
    no other source of the run has a use for them."""
    suffixes = set(map(suffix_of, names))
    if len(suffixes) == 1:
        return frozenset(suffixes)
    alike = {
        s: named
        for s, named in RAW_SUFFIXES.items()
        if s in suffixes and named.codec == options.codec
    }
    rates = [named.sample_rate for named in alike.values()]
    is_explained = options.n_channels == 1 and options.sample_rate in (None, *rates)
    return frozenset(() if is_explained or suffixes - AUDIO_SUFFIXES else alike)


def suffix_of(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def read_recording(stream: ByteStream, name: str, options: FeedOptions) -> Iterator[Piece]:
    """Its blocks are PCM or G.711. Raises SourceError if nothing can be read.

    The format comes from its header, or else from its name, or else from `options`.
    """
    head = stream.peek(SIGNATURE_BYTES)
    if not head:
        raise SourceError("the input is empty: no audio arrived")
    container, suffix = identify(head), suffix_of(name)
    if not (container or suffix in RAW_SUFFIXES) and (stream.file or not options.codec):
        container = _find_frames(stream, name)
    if container:
        yield from _read_parts(stream, container)
    elif suffix in RAW_SUFFIXES:
        yield from _read_headerless(stream, *options.named_format(suffix, RAW_SUFFIXES[suffix]))
    else:
        yield from _read_headerless(stream, options.raw_format(), options.n_channels)
    if stream.is_damaged:
        yield CUT_OFF


def _find_frames(stream: ByteStream, name: str) -> Container | None:
    """MP3 and AAC need have no header, and may begin with junk."""
    from streamemo.sources.recordings.decoding import holds_frames

    head = stream.peek(PROBE_BYTES)
    frames = frames_in(head, name)
    if not (name.lower().endswith((".mp3", ".aac")) or holds_frames(head, frames)):
        return None
    if (tag := ID3.pattern.search(head)) and not holds_frames(head[: tag.start()], frames):
        stream.skip(tag.start())
    return frames


def _read_headerless(stream: ByteStream, audio_format: Format, n_channels: int) -> Iterator[Block]:
    blocks = read_raw(iter(Part(stream, ()).read, b""), audio_format, n_channels)
    if audio_format.codec in SAMPLE_BYTES:
        return blocks
    decode, decoded = make_decoder(audio_format), Format("f32le", audio_format.sample_rate)
    return (Block(decoded, 1, decode([block.data]).tobytes()) for block in blocks)


def _read_parts(stream: ByteStream, container: Container) -> Iterator[Piece]:
    """Once one part has been read, a fault in another is only damage."""
    yield from _read_part(stream, container)
    while (head := stream.peek(SIGNATURE_BYTES)) and (
        following := identify(head) or _find_frames(stream, "")
    ):
        yield NextPart()
        try:
            yield from _read_part(stream, following)
        except SourceError:
            yield DAMAGED
            Part(stream, following.signatures).drain()
    if stream.peek(1):
        yield DAMAGED


def _read_part(stream: ByteStream, container: Container) -> Iterator[Piece]:
    while ID3.pattern.match(tag := stream.peek(10)):  # a tag may come before any kind of file
        size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
        stream.skip(10 + size + 10 * (tag[5] >> 4 & 1))
        container = identify(head := stream.peek(SIGNATURE_BYTES)) or frames_in(head)
    if container is WAV:
        yield from read_wav(stream)
    elif head := stream.peek(HEAD_BYTES):
        from streamemo.sources.recordings.decoding import decode

        stream.skip(len(head))
        yield from decode(Part(stream, ends_of(container), head), container, stream)
