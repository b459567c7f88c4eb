"""Find the recordings and captures under a folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from streamemo.sources.capture.pcap import CAPTURE_MAGIC
from streamemo.sources.recordings.bytestream import SIGNATURE_BYTES, open_bytes
from streamemo.sources.recordings.containers import identify
from streamemo.sources.recordings.reader import AUDIO_SUFFIXES, suffix_of

# Some of these need flags or cannot be read. They must then fail, and not be passed over.
_OTHER_AUDIO = "pcap pcapng cap raw pcm g723 g726 ilbc voc dss ds2 nmf ra wv ape"
_AUDIO = AUDIO_SUFFIXES | {f".{suffix}" for suffix in _OTHER_AUDIO.split()}
_PICTURES = (".heic", ".heif", ".avif")  # they begin as M4A does


@dataclass
class Contents:
    paths: list[Path] = field(default_factory=list)
    n_others: int = 0
    _seen: set[str] = field(default_factory=set)

    def add(self, folder: Path) -> None:
        """In the order of their names. Links are followed, and nothing is listed twice.

        What cannot be opened is listed too, so that it fails in its turn.
        """
        pending = [folder]
        while pending:
            path = pending.pop()
            if (real := os.path.realpath(path)) in self._seen:
                continue
            self._seen.add(real)
            try:
                if os.path.isdir(path):
                    inside = (each for each in path.iterdir() if not each.name.startswith("."))
                    pending += sorted(inside, reverse=True)
                elif _is_audio(path):
                    self.paths.append(path)
                else:
                    self.n_others += 1
            except OSError:
                self.paths.append(path)


def _is_audio(path: Path) -> bool:
    suffix = suffix_of(path.name)
    if not path.is_file():  # a pipe would never end, but a broken link is a lost recording
        return suffix in _AUDIO and not path.exists()
    if suffix in _AUDIO or suffix in _PICTURES:
        return suffix in _AUDIO
    with open_bytes(path) as stream:
        head = stream.peek(SIGNATURE_BYTES)
    return head[:4] in CAPTURE_MAGIC or identify(head) is not None
