"""Standard input, named pipes, and files of raw audio."""

from dataclasses import dataclass
from pathlib import Path
from threading import Event

from streamemo.errors import SourceError
from streamemo.sources.frames import Emit, Frame
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import paced
from streamemo.sources.tracks import drain
from streamemo.sources.wav import WavParser

READ_BYTES = 1 << 18
PACED_READ_BYTES = 640
# Long, so that a slow writer's audio is cut just as a file's would be.
PATIENCE_S = 2.0


@dataclass(frozen=True)
class PipeSource:
    path: Path | None  # None is standard input
    options: FeedOptions
    live = False

    @property
    def name(self) -> str:
        return str(self.path or "stdin")

    @property
    def recorded(self) -> bool:
        return self.path is not None and self.path.is_file()

    def run(self, emit: Emit, stop: Event) -> None:
        frames: list[Frame] = []
        parser = WavParser(frames, self.name, self.options, PATIENCE_S)
        size = PACED_READ_BYTES if self.options.realtime else READ_BYTES
        emit = paced(emit, stop) if self.options.realtime else emit
        # Unbuffered, so that a read returns whatever has come.
        with open(self.path or 0, "rb", 0, closefd=bool(self.path)) as pipe:
            while data := pipe.read(size):
                try:
                    parser.feed(data)
                finally:  # what came before a fault is still good
                    emit(drain(frames))
                if stop.is_set():
                    return
        parser.close()
        if parser.tracks is None:
            raise SourceError("the input is empty: no audio arrived")
        emit(frames)
