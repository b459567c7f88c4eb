"""A recording as a source."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from threading import Event

import numpy as np

from streamemo.audio.formats import SAMPLE_BYTES
from streamemo.events import AGENT, CALLER, MIXED, EndReason, NoticeKind
from streamemo.sources.channel_streams import PIPE_PATIENCE_S, Tracks, drain
from streamemo.sources.frames import NO_STREAM, Emit, Frame, Note
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import STEP_S, Pacer
from streamemo.sources.recordings.bytestream import ByteStream, open_bytes
from streamemo.sources.recordings.copied_channels import ChannelComparison
from streamemo.sources.recordings.reader import read_recording
from streamemo.sources.recordings.reader_output import Block, Damage, NextPart, Piece
from streamemo.sources.source import Source, SourceKind
from streamemo.text import clock

# A stereo pipe's start is held back until its channels differ, or have had this much of the same
# sound, or have run for this long.
PIPE_SAME_S, PIPE_HELD_S = 2.0, 30.0


class RecordingSource(Source):
    """Files joined into one file are one recording. On a pipe, each is a recording of its own."""

    def __init__(
        self, path: Path | None, options: FeedOptions, name: str, pipe: ByteStream | None = None
    ) -> None:
        self._path, self._options, self.is_paced = path, options, options.realtime
        self._pipe, self._is_file = pipe, pipe is None
        super().__init__(name, SourceKind.PIPE if pipe else SourceKind.FILE, path)

    def run(self, emit: Emit, stop: Event) -> None:
        frames: list[Frame] = []
        pacer, played_s, n_recordings = Pacer(stop), 0.0, 0
        try:
            for is_mark, pieces in itertools.groupby(self._read(), self._starts_recording):
                if is_mark:
                    continue
                n_recordings += 1
                streams = _Streams(frames, self.name, self._options, self._is_file)
                for piece in self._compared(pieces, streams.comparison):
                    for step in _steps(piece) if self._options.realtime else [piece]:
                        played_s += streams.take(step)
                        if self._options.realtime:
                            pacer.wait_until(played_s)
                        emit(drain(frames))
                        if stop.is_set():
                            return
                streams.close()
            if not n_recordings:
                frames.append(
                    Note(NO_STREAM, NoticeKind.NO_AUDIO, f"{self.name}: it holds no audio")
                )
        finally:  # what came before a fault is still good
            emit(frames)

    def _read(self) -> Iterator[Piece]:
        with contextlib.nullcontext(self._pipe) if self._pipe else open_bytes(self._path) as stream:
            yield from read_recording(stream, str(self._path or ""), self._options)

    def _starts_recording(self, piece: Piece) -> bool:
        return isinstance(piece, NextPart) and not self._is_file

    def _compared(self, pieces: Iterator[Piece], comparison: ChannelComparison) -> Iterator[Piece]:
        """The pieces, once it is known whether the channels of a stereo recording are copies."""
        held, held_s = [next(pieces)], 0.0
        if isinstance(held[0], Block) and held[0].n_channels == 2:
            for piece in self._read() if self._is_file else itertools.chain(held[:], pieces):
                if not (self._is_file or piece is held[0]):
                    held.append(piece)
                if isinstance(piece, Block):
                    comparison.add(piece)
                    held_s += piece.duration_s
                has_waited = comparison.same_s >= PIPE_SAME_S or held_s >= PIPE_HELD_S
                if comparison.differ or (has_waited and not self._is_file):
                    break
        return itertools.chain(held, pieces)


class _Streams:
    """One recording's pieces in, and its frames appended to `out`."""

    def __init__(self, out: list[Frame], name: str, options: FeedOptions, is_file: bool) -> None:
        self.comparison = ChannelComparison()
        self._out, self._name, self._is_file = out, name, is_file
        self._call, self._roles = options.call, options.roles
        self._tracks: Tracks | None = None
        self._is_mix: bool | None = None
        self._position_s = 0.0
        self._is_damaged = False

    def take(self, piece: Piece) -> float:
        """Returns the seconds of audio that it held."""
        if isinstance(piece, Damage):
            self._report(piece)
        if not isinstance(piece, Block):
            return 0.0
        block, roles = self._without_copy(piece)
        if self._tracks and len(self._tracks.streams) != block.n_channels:
            self._tracks.close(EndReason.FORMAT_CHANGED)
            self._tracks = None
        self._tracks = self._tracks or Tracks(
            self._out,
            self._name,
            self._name,
            block.format,
            block.n_channels,
            call=self._call,
            roles=roles,
            patience_s=None if self._is_file else PIPE_PATIENCE_S,
        )
        self._tracks.reformat(block.format)
        self._tracks.audio(block.data)
        self._position_s += block.duration_s
        return block.duration_s

    def close(self) -> None:
        if self._tracks:
            self._tracks.close(EndReason.END_OF_INPUT)

    def _without_copy(self, block: Block) -> tuple[Block, tuple[str, ...]]:
        if self._is_mix is None:
            self._is_mix = self.comparison.are_copies
        if self._is_mix and not self._is_file:  # a pipe's channels may yet part
            self.comparison.add(block)
            self._is_mix = not self.comparison.differ
        if not self._is_mix or block.n_channels != 2:
            return block, self._roles
        samples = np.frombuffer(block.data, f"V{SAMPLE_BYTES[block.format.codec]}")
        kept = samples[int(self._roles[1:2] == (CALLER,)) :: 2].tobytes()
        return Block(block.format, 1, kept), (AGENT if set(self._roles) == {AGENT} else MIXED,)

    def _report(self, damage: Damage) -> None:
        """Only the first damage gets a notice."""
        if not self._is_damaged:
            self._is_damaged = True
            message = f"the recording {damage.problem} at {clock(self._position_s)}"
            if self._tracks:
                self._tracks.note(NoticeKind.TRUNCATED, f"{message}; what can be read is analysed")
            else:
                self._out.append(Note(NO_STREAM, NoticeKind.TRUNCATED, f"{self._name}: {message}"))
        if self._tracks and damage.missing_s:
            self._tracks.gap(damage.missing_s, lost=True)


def _steps(piece: Piece) -> list[Piece]:
    """A block in lengths short enough to be played in real time."""
    if not isinstance(piece, Block):
        return [piece]
    n_samples = round(STEP_S * piece.format.sample_rate)
    size = n_samples * piece.n_channels * SAMPLE_BYTES[piece.format.codec]
    starts = range(0, len(piece.data), size)
    return [Block(piece.format, piece.n_channels, piece.data[at : at + size]) for at in starts]
