"""Limit the notices from live feeds, so that a flood of packets cannot fill the log."""

from collections import Counter

from msgspec.structs import replace

from streamemo.sources.frames import Note

MOST_NOTES, PERIOD_S = 20, 60.0  # of one kind


class NoticeLimit:
    def __init__(self) -> None:
        self._since_s = 0.0
        self._n_by_kind: Counter[str] = Counter()
        self._seen: set[tuple[int, str]] = set()

    def allow(self, note: Note, now_s: float) -> Note | None:
        """None for a repeat, or for one past the limit. The last one allowed says so."""
        if now_s - self._since_s > PERIOD_S:
            self._since_s, self._n_by_kind, self._seen = now_s, Counter(), set()
        if self._n_by_kind[note.kind] >= MOST_NOTES or (note.stream, note.message) in self._seen:
            return None
        self._n_by_kind[note.kind] += 1
        self._seen.add((note.stream, note.message))
        if self._n_by_kind[note.kind] < MOST_NOTES:
            return note
        last = " (no more notices of this kind for up to a minute)"
        return replace(note, message=note.message + last)
