"""Erase calls from the places that are fed by the logs: clips, and the console's database."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from streamemo.clips.bucket import ClipBucket
from streamemo.clips.folder import ClipFolder
from streamemo.clips.names import audio_name, has_expired, is_clip
from streamemo.console.store import database, erasure
from streamemo.console.store.streams import stream_id
from streamemo.erasing.choice import Survey
from streamemo.text import is_url


class ClipsAndConsole:
    """Only the logs and the database know whose a clip is. So clips go first and logs go last,
    and an erasure that fails midway can be run again."""

    def __init__(
        self, clips: Sequence[str], store: Path | None, survey: Survey, dry_run: bool
    ) -> None:
        self.store, self._survey, self._dry_run = store, survey, dry_run
        self.places = [ClipBucket(c) if is_url(c) else ClipFolder(Path(c)) for c in clips]
        self.n_calls = self.n_clips = 0
        self.left_clips: list[str] = []
        for place in self.places:
            if isinstance(place, ClipFolder):
                place.check()
        if store:
            database.prepare(store, create=False)

    def erase(self) -> None:
        choice = self._survey.choice
        streams = [stream for call in self._survey.calls for stream in call.streams]
        clips = {alert.clip for stream in streams for alert in stream.alerts}
        clips |= {s.end.review.clip for s in streams if s.end and s.end.review}
        with contextlib.ExitStack() as stack:
            if self.store:
                db = stack.enter_context(database.connect(self.store))
                stack.enter_context(database.transaction(db))
                ids = (stream_id(stream.first) for stream in streams)
                calls = erasure.find_calls(db, ids, choice.ids, choice.tags, choice.before)
                clips |= erasure.clips_of(db, calls)
                self.n_calls = len(calls)
                if not self._dry_run:  # this is committed only once the clips have gone
                    erasure.erase_calls(db, calls)
                    erasure.forget_listens(db, choice.before)
            self._delete_clips({clip for clip in clips if clip and is_clip(clip)})

    def scrub(self) -> None:
        """It takes seconds, so it comes after the logs have been unlocked."""
        if self.store and not self._dry_run:
            with database.connect(self.store) as db:
                erasure.scrub(db)

    def _delete_clips(self, names: set[str]) -> None:
        before, found = self._survey.choice.before, set()
        oldest_s = before.timestamp() if before else 0.0
        for place in self.places:
            stored = [(audio_name(clip.name), clip.written_s) for clip in place.stored()]
            here = {name for name, written_s in stored if name in names or written_s < oldest_s}
            place.delete([] if self._dry_run else here)
            found.update(here)
        self.n_clips = len(found)
        self.left_clips = sorted(name for name in names - found if not has_expired(name))
