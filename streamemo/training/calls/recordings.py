"""Find labelled recordings, in folders or among the console's clips."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streamemo.clips.bucket import ClipBucket
from streamemo.clips.folder import ClipFolder
from streamemo.console.store import database, verdicts
from streamemo.errors import CorpusError
from streamemo.files import digest_of
from streamemo.sources.folder import Contents
from streamemo.text import is_url


@dataclass(frozen=True)
class Recording:
    path: Path
    is_angry: bool  # somewhere in it; most of an angry call is still calm
    caller: str = ""  # if it is known
    name: str = ""  # for people, if its path is not

    def __str__(self) -> str:
        return self.name or str(self.path)


def find_recordings(angry: Sequence[Path], calm: Sequence[Path]) -> list[Recording]:
    """A copy of a recording counts once, and may not have the other label."""
    found: dict[object, Recording] = {}
    for is_angry, paths in ((True, angry), (False, calm)):
        for path in _under(paths):
            digest = path.is_file() and digest_of(path, path.stat().st_size)
            first = found.setdefault(digest or path, Recording(path, is_angry))
            if first.is_angry != is_angry:
                same = "" if first.path == path else f", as {first.path}"
                raise CorpusError(f"{path} is among the calm calls and the angry ones{same}")
    return list(found.values())


def judged_recordings(
    store: Path, places: Sequence[str], scratch: Path
) -> tuple[list[Recording], int]:
    """The clips with a verdict, and how many of them are not to be found.

    They are copied to `scratch`, since one may expire, or be in NATS.
    """
    database.prepare(store, create=False)
    with database.connect(store) as db:
        clips, places = verdicts.judged_clips(db), places or verdicts.clip_places(db)
    readers = [ClipBucket(place) if is_url(place) else ClipFolder(Path(place)) for place in places]
    recordings = []
    for clip in clips:
        if data := next(filter(None, (reader.read(clip.name) for reader in readers)), None):
            (path := scratch / clip.name).write_bytes(data)
            recordings.append(
                Recording(path, clip.is_angry, clip.caller, f"the clip of {clip.call}")
            )
    if not recordings:
        cause = "name their folder or NATS with --clips" if clips else "give verdicts in Review"
        raise CorpusError(f"{store} leads to no clip that has a verdict: {cause}")
    return recordings, len(clips) - len(recordings)


def _under(paths: Sequence[Path]) -> list[Path]:
    found = []
    for path in paths:
        if not os.path.exists(path):
            raise CorpusError(f"there is no {path}")
        (contents := Contents()).add(path)
        if not (contents.paths or path.is_file()):
            raise CorpusError(f"there are no recordings under {path}")
        found += contents.paths or [path]
    return found
