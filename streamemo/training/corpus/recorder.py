"""Save what somebody says at a microphone as clips, one for each prompt."""

import io
import itertools
import queue
import threading
from pathlib import Path
from typing import Self

import numpy as np
import soundfile
import soxr

from streamemo.arrays import Floats
from streamemo.audio.codecs import decode_pcm
from streamemo.audio.segmenter import Boundary, Segmenter
from streamemo.errors import SourceError
from streamemo.events import NoticeKind
from streamemo.files import write_whole
from streamemo.sources.frames import Audio, Frame, Note
from streamemo.sources.microphone import MicrophoneSource

RATE = 16000
SHORTEST_S = 0.8  # a cough or a click of the chair is not a take
END_PAUSE_S = 0.8
MARGIN_S = 0.3
PATIENCE_S = 30.0


class Recorder:
    def __init__(self, source: MicrophoneSource) -> None:
        self._source = source
        self._frames: queue.SimpleQueue[list[Frame] | SourceError] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._resampler = soxr.ResampleStream(source.device.sample_rate, RATE, 1)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def save_next(self, folder: Path) -> Path:
        """Wait for a sentence and the pause after it, and save it under a name not yet taken."""
        buffer = io.BytesIO()
        soundfile.write(buffer, self._next_sentence().clip(-1, 1), RATE, "PCM_16", format="WAV")
        paths = (folder / f"{number:03}.wav" for number in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        write_whole(path, buffer.getvalue())
        return path

    def _next_sentence(self) -> Floats:
        segmenter, chunks = Segmenter(RATE), []
        spoken: list[Boundary] = []
        while segmenter.position_s < PATIENCE_S:
            chunks.append(self._next_chunk())
            pieces = segmenter.feed(chunks[-1])
            spoken += [
                piece for piece in pieces if isinstance(piece, Boundary) and piece.long_enough
            ]
            if (
                spoken
                and not segmenter.speaking
                and segmenter.position_s - spoken[-1].end_s > END_PAUSE_S
            ):
                start_s, end_s = max(spoken[0].start_s - MARGIN_S, 0), spoken[-1].end_s + MARGIN_S
                if sum(part.end_s - part.start_s for part in spoken) >= SHORTEST_S:
                    return np.concatenate(chunks)[round(start_s * RATE) : round(end_s * RATE)]
                spoken = []
        raise SourceError(f"no sentence was heard in {PATIENCE_S:.0f} s: check `streamemo devices`")

    def _next_chunk(self) -> Floats:
        frames = self._frames.get()
        if isinstance(frames, SourceError):
            raise frames
        for frame in frames:
            if isinstance(frame, Note) and frame.kind != NoticeKind.AUDIO_DROPPED:
                raise SourceError(frame.message)
        data = b"".join(frame.data for frame in frames if isinstance(frame, Audio))
        chunk: Floats = self._resampler.resample_chunk(decode_pcm(data, "f32le"))
        return chunk

    def _listen(self) -> None:
        try:
            self._source.run(self._frames.put, self._stop)
        except SourceError as error:
            self._frames.put(error)
