"""Decode one file with PyAV, and notice whatever it would pass over in silence."""

import io
from collections.abc import Iterator
from typing import Any

import av

from streamemo.audio.formats import Format, check_channels
from streamemo.errors import SourceError
from streamemo.sources.recordings.bytestream import ByteStream, Part, Window
from streamemo.sources.recordings.containers import WAV, Container
from streamemo.sources.recordings.reader_output import CUT_OFF, DAMAGED, Block, Damage, Piece

BLOCK_SAMPLES = 1 << 17  # of a file; a pipe's frames are not held back
SLACK_S = 0.5  # codecs pad and trim, so stated times are only this exact
LONGEST_HOLE_S = 86_400
UNREAD_BYTES = 4096  # tags and padding may be left after the audio
FEWEST_FRAMES = 8
MOST_ERRORS = 1000
_CODECS = {"u8": "u8", "s16": "s16le", "s32": "s32le", "flt": "f32le", "dbl": "f64le"}
_TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICS")
# An MP3 frame's kbit/s by the index in its header, for MPEG-2 and for MPEG-1.
_MP3_KBPS = (
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
)


def decode(part: Part, container: Container, stream: ByteStream) -> Iterator[Piece]:
    """Reads the part to its end. `stream` is what it is a part of."""
    file: Part | Window = part
    start, head = stream.position - len(part.head), part.head
    if container.needs_seeking and stream.file:
        part.drain()
        file = Window(stream.file, start, stream.position)
    hint = ", or it must be named and not piped" * (container.needs_seeking and not stream.file)
    unreadable = SourceError(f"its header or index is cut off or damaged{hint}")
    try:
        opened = _open(file, container)
    except av.FFmpegError as error:
        raise unreadable from error
    with opened:
        decoder = _Decoder(opened, BLOCK_SAMPLES if stream.file else 0)
        for piece in decoder.run():
            if hint and not decoder.position_s:
                raise unreadable
            yield piece
        n_unread = part.drain()
        if container.demuxer == "aiff":  # FFmpeg stops where its header says that it ends
            n_unread = stream.position - start - 8 - int.from_bytes(head[4:8])
        elif container.demuxer == "flac":
            n_unread = stream.position - start - decoder.flac_end()
        if n_unread > UNREAD_BYTES:
            yield DAMAGED
        elif container is not WAV and not (
            decoder.ended_whole(head) and container.ends_whole(part.tail)
        ):
            yield CUT_OFF


def holds_frames(head: bytes, container: Container) -> bool:
    """Whether these bytes are MP3 or AAC. Raw audio often has what looks like one frame's start."""
    sizes = []
    try:
        with _open(io.BytesIO(head), container) as opened:
            for packet in opened.demux():
                if _try_decoding(packet):
                    sizes.append(packet.size)
    except av.FFmpegError:
        return False
    return len(sizes) >= FEWEST_FRAMES and sum(sizes) > len(head) / 2


def _open(file: Any, container: Container) -> Any:
    return av.open(file, "r", container.demuxer, container_options={"protocol_whitelist": "none"})


def _try_decoding(packet: Any) -> list[Any] | None:
    try:
        return list(packet.decode())
    except av.FFmpegError:
        return None


class _Decoder:
    def __init__(self, opened: Any, block_samples: int) -> None:
        tracks = opened.streams.audio
        if len(tracks) != 1:
            fix = ": make them the channels of one with ffmpeg's amerge" * bool(tracks)
            raise SourceError(f"it has {len(tracks) or 'no'} audio tracks{fix}")
        if tracks[0].codec_context is None:
            raise SourceError("its codec is not supported: convert it to PCM")
        self._opened, self._track, self._block_samples = opened, tracks[0], block_samples
        self._fifo = av.AudioFifo()
        self._layout: tuple[str, int, int] | None = None
        self.position_s = 0.0
        self._due_s: float | None = None  # the time that the next frame should state
        self._last: Any = None
        self._n_packets = 0
        self._has_failed = False  # on the last packet: that is damage if another follows, or a cut

    def run(self) -> Iterator[Piece]:
        for packet in self._packets():
            if packet is None:
                yield from self._flush(then=DAMAGED)
                continue
            frames = _try_decoding(packet)
            if packet.size:
                if self._has_failed or self._skipped_bytes(packet):
                    yield from self._flush(then=DAMAGED)
                self._last, self._n_packets = packet, self._n_packets + 1
                self._has_failed = frames is None and _is_audio(bytes(packet))
            for frame in frames or ():
                yield from self._take(frame)
        if self._n_packets > 1 and not self._layout:
            raise SourceError("its audio cannot be decoded: convert it to PCM")
        yield from self._flush()

    def ended_whole(self, head: bytes) -> bool:
        opened, track = self._opened, self._track
        if self._has_failed:
            return False
        if opened.format.name in ("caf", "w64") and b"data" + b"\xff" * 8 not in head:
            return not (self._last and self._last.is_corrupt)  # a short read, within a stated size
        if opened.format.name == "mp3":
            return self._mp3_ended_whole(head)
        stated_s = track.duration and track.duration * track.time_base
        if not stated_s and opened.duration and len(opened.streams) == 1:
            stated_s = opened.duration / av.time_base
        return not stated_s or stated_s < max(self.position_s, self._due_s or 0) + SLACK_S

    def flac_end(self) -> int:
        """Where its frames end at the latest. The parser puts what follows them in the last one."""
        if self._last is None or self._last.pos is None:
            return 0
        largest = 4 * self._track.codec_context.channels * self._last.duration
        return int(self._last.pos + min(self._last.size, largest))

    def _packets(self) -> Iterator[Any]:
        """None stands for an error, after which a demuxer can often find its place again."""
        for _ in range(MOST_ERRORS):
            try:
                yield from self._opened.demux(self._track)
                return
            except av.FFmpegError:
                yield None

    def _mp3_ended_whole(self, head: bytes) -> bool:
        """It has the frames that any Xing header counts, and the last is as long as it says."""
        at = max(head.find(b"Xing", 0, 40), head.find(b"Info", 0, 40))
        if at > 0 and int.from_bytes(head[at + 4 : at + 8]) & 1:
            return self._n_packets >= int.from_bytes(head[at + 8 : at + 12]) - 1
        frame = bytes(self._last or b"")
        if len(frame) < 4 or frame[0] != 0xFF or frame[1] & 0xE6 != 0xE2:
            return True
        is_mpeg1, rate = frame[1] >> 3 & 1, self._track.codec_context.sample_rate
        return bool(
            len(frame) >= 72_000 * (1 + is_mpeg1) * _MP3_KBPS[is_mpeg1][frame[2] >> 4] // rate
        )

    def _skipped_bytes(self, packet: Any) -> bool:
        """FLAC's frames lie end to end, and its parser drops any that are damaged."""
        last = self._last
        if self._opened.format.name != "flac" or last is None or None in (packet.pos, last.pos):
            return False
        return bool(packet.pos > last.pos + last.size)

    def _take(self, frame: Any) -> Iterator[Piece]:
        time_s, duration_s = frame.time, frame.samples / frame.sample_rate
        hole_s = 0.0 if time_s is None or self._due_s is None else time_s - self._due_s
        if SLACK_S / 2 < hole_s < LONGEST_HOLE_S:
            self.position_s += hole_s
            yield from self._flush(then=Damage(DAMAGED.problem, hole_s))
        self._due_s = None if time_s is None else time_s + duration_s
        self.position_s += duration_s
        layout = frame.format.name, frame.sample_rate, frame.layout.nb_channels
        if layout != self._layout:
            yield from self._flush()
            self._fifo, self._layout = av.AudioFifo(), layout
        frame.pts = None
        self._fifo.write(frame)
        if self._fifo.samples >= self._block_samples:
            yield from self._flush()

    def _flush(self, then: Damage | None = None) -> Iterator[Piece]:
        if self._layout and (frame := self._fifo.read()):
            name, sample_rate, n_channels = self._layout
            check_channels(n_channels)
            audio_format = Format(_CODECS[name.removesuffix("p")], sample_rate)
            yield Block(audio_format, n_channels, frame.to_ndarray().tobytes("F"))
        if then:
            yield then


def _is_audio(data: bytes) -> bool:
    """As against the tags and padding that may lie between and after frames."""
    return any(data) and not data.startswith(_TAGS)
