"""Audio files of any kind that soundfile reads, a block at a time."""

from dataclasses import dataclass
from pathlib import Path
from threading import Event

import soundfile

from streamemo.audio.codecs import missing_extra
from streamemo.audio.formats import Format
from streamemo.errors import SourceError
from streamemo.files import sound_path
from streamemo.sources.frames import Emit, Frame
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import STEP_S, paced
from streamemo.sources.pipe import PipeSource
from streamemo.sources.tracks import Tracks, drain

BLOCK_S = 2.0  # a damaged file loses the block in which the damage lies
BLOCKS_AT_ONCE = 16
NOT_AUDIO = "unknown format: convert it to WAV with ffmpeg or, if it is raw, add --format --rate"


class _ForwardFile(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read of a seekable file, which makes FLAC decode twice."""

    def seekable(self) -> bool:
        return False


@dataclass(frozen=True)
class FileSource:
    path: Path
    options: FeedOptions
    name: str
    is_wav: bool = False
    live, recorded = False, True

    def run(self, emit: Emit, stop: Event) -> None:
        try:
            sound = _ForwardFile(sound_path(self.path))
        except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a .raw file
            cause = "the WAV header is cut off or damaged" if self.is_wav else NOT_AUDIO
            raise SourceError(cause) from error
        with sound:
            if not (self.is_wav and _is_misread(sound)):
                self._read(sound, paced(emit, stop) if self.options.realtime else emit, stop)
                return
        PipeSource(self.path, self.options).run(emit, stop)

    def _read(self, sound: _ForwardFile, emit: Emit, stop: Event) -> None:
        frames: list[Frame] = []
        narrow = sound.subtype in ("PCM_16", "ULAW", "ALAW")
        dtype, codec = ("int16", "s16le") if narrow else ("float32", "f32le")
        layout = Format(codec, sound.samplerate), sound.channels
        tracks = Tracks(frames, self.name, self.name, *layout, roles=self.options.roles)
        block_s, at_once = (STEP_S, 1) if self.options.realtime else (BLOCK_S, BLOCKS_AT_ONCE)
        at_once = max(1, at_once * 8000 // sound.samplerate)
        n_blocks = 0
        try:
            while len(block := sound.read(round(block_s * sound.samplerate), dtype)):
                tracks.audio(block.tobytes())
                n_blocks += 1
                if n_blocks % at_once == 0:
                    emit(drain(frames))
                if stop.is_set():
                    return
            tracks.close("end_of_input")
        except soundfile.LibsndfileError as error:
            raise SourceError(
                f"the file is cut off or damaged after {n_blocks * block_s:.0f} s "
                f"({error.error_string.rstrip('.')})"
            ) from error
        finally:
            emit(frames)


def _is_misread(wav: _ForwardFile) -> bool:
    """soundfile sees no audio if the writer never filled in the size. And it decodes the pad byte
    after an odd number of GSM blocks as one more block, of loud noise."""
    return not wav.frames or (wav.subtype == "GSM610" and not missing_extra("gsm_ms"))
