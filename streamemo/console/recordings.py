"""A call's own recording, as sound that any browser plays."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr

from streamemo.arrays import Floats
from streamemo.calls.call_record import CallRecord
from streamemo.clips.encoding import to_wav
from streamemo.files import digest_of
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.bytestream import open_bytes
from streamemo.sources.recordings.reader import read_recording
from streamemo.sources.recordings.reader_output import Block
from streamemo.views.report.links import audio_link, recording_path

RATE = 8000
PART_S, LONGEST_S = 30, 3 * 3600


def find_recording(call: CallRecord) -> Path | None:
    """A log is outside text, so a file is offered only if it is the one that was analysed."""
    file, path = call.streams[0].file, Path(recording_path(call) or "")
    if not (file and file.digest and audio_link(call)) or call.duration_s > LONGEST_S:
        return None
    return path if digest_of(path, path.stat().st_size) == file.digest else None


def recording_as_wav(path: Path) -> bytes:
    """Its channels are mixed. A capture is refused, as it must be: it may hold others' calls."""
    return to_wav(_parts(path), RATE)


def _parts(path: Path) -> Iterator[Floats]:
    held: list[Floats] = []
    rate = n_held = 0
    with open_bytes(path) as stream:
        pieces = read_recording(stream, path.name, FeedOptions())
        for block in (piece for piece in pieces if isinstance(piece, Block)):
            if held and (block.format.sample_rate != rate or n_held >= PART_S * rate):
                yield soxr.resample(np.concatenate(held), rate, RATE)
                held, n_held = [], 0
            held.append(np.nan_to_num(block.samples()).sum(axis=1).clip(-1, 1))
            rate, n_held = block.format.sample_rate, n_held + len(held[-1])
    if held:
        yield soxr.resample(np.concatenate(held), rate, RATE)
