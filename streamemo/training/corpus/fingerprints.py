"""Short hashes by which a model can recognise its training clips and speakers, unnamed."""

import contextlib
import hashlib
from collections.abc import Sequence

from streamemo.training.corpus.clips import Clip

FINGERPRINT_BYTES = 6


def fingerprints(clip: Clip) -> set[bytes]:
    keys = [clip.speaker_key.encode(errors="replace")] if clip.speaker else []
    with contextlib.suppress(OSError), clip.path.open("rb") as file:
        file.seek(clip.path.stat().st_size // 2)
        keys.append(file.read(1 << 16) + str((file.tell(), clip.start_s)).encode())
    return {hashlib.sha256(key).digest()[:FINGERPRINT_BYTES] for key in keys}


def pack_fingerprints(clips: Sequence[Clip]) -> bytes:
    return b"".join(sorted(set().union(*map(fingerprints, clips))))


def recognised(packed: bytes, clips: Sequence[Clip]) -> list[Clip]:
    """The clips whose speaker or audio is among those fingerprints."""
    size = FINGERPRINT_BYTES
    known = {packed[at : at + size] for at in range(0, len(packed), size)}
    return [clip for clip in clips if fingerprints(clip) & known]
