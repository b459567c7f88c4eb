"""A labelled piece of audio."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from streamemo.arrays import Floats
from streamemo.errors import CorpusError
from streamemo.files import sound_path


@dataclass(frozen=True)
class Clip:
    path: Path
    emotion: str
    speaker: str = ""
    corpus: str = ""
    start_s: float = 0.0
    end_s: float | None = None
    fold: str = ""

    @property
    def voice(self) -> str:
        """Who speaks, unique across corpora. With no speaker, the recording stands in."""
        return f"{self.corpus}/{self.speaker}" if self.speaker else str(self.path)

    def __str__(self) -> str:
        whole = not self.start_s and self.end_s is None
        return str(self.path) if whole else f"{self.path} from {self.start_s:g} s"

    def read(self) -> tuple[Floats, int]:
        """The samples and their rate. Of several channels, the loudest: voices are never mixed."""
        if not self.path.is_file():
            raise CorpusError("no such file")
        try:
            with soundfile.SoundFile(sound_path(self.path)) as file:
                rate, first = file.samplerate, round(self.start_s * file.samplerate)
                if first and first >= file.frames:
                    raise CorpusError("it starts after the end of the file")
                last = file.frames if self.end_s is None else round(self.end_s * rate)
                if file.seekable():
                    last -= file.seek(first)
                    first = 0
                samples = file.read(min(last, file.frames), "float32", always_2d=True)[first:]
        except (OSError, TypeError, soundfile.LibsndfileError) as error:
            raise CorpusError(f"unreadable ({getattr(error, 'error_string', error)})") from error
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
        return samples[:, np.abs(samples).sum(axis=0).argmax()], rate
