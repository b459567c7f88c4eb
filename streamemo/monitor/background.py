"""Tell a stream's own speaker from talk that is far quieter, such as a television.

The speaker's level comes from the loudest of their recent utterances. Talk that never comes near it
is background, and once some has been heard, the segmenter ignores sound at that level so that it
cannot join the speaker's own utterances.

Before the speaker has said anything, background cannot be told from a quiet line. That talk is the
stream's opening, which ends when somebody is clearly louder.
"""

import copy
import heapq
import math
from collections import deque
from itertools import groupby
from typing import Self

from streamemo.audio.segmenter import Boundary

HELD_FRAMES = 7  # a speaker's level is one that this many frames reach; a knock or a key is shorter
FAR_BELOW_DB = 14.0
# Within an utterance, so long a stretch that is quieter still by this much is background too.
STRETCH_FRAMES, STRETCH_DB = 30, 4.0
N_RECENT = 16
LONE_DB = 3.0  # one utterance that is louder than all the others counts as this much quieter
# Calm talk must still be heard after shouting. So the more calm utterances there have been, the
# less the others count.
RAISED_DB = (2.0, 5.0, 12.0, 22.0)
MARGIN_DB = 2.0  # over the loudest background so far
# The speaker may have moved away or changed phones, so after a silence quieter talk is let in. That
# takes far longer if they have talked over it, since it is then somebody else's.
REMEMBERED_S, REMEMBERED_IF_PROVEN_S, FALL_DB_PER_S = 45.0, 600.0, 0.25
CLEARLY_LOUDER_DB = 6.0
FAINT_DB, OPENING_S = -30.0, 20.0  # an opening below this level is in doubt for this long


class Background:
    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=N_RECENT)
        self._calm_levels: deque[float] = deque(maxlen=N_RECENT)
        self._speaker_db = self._background_db = -math.inf
        self._falls_from_s = 0.0
        self._opening_db: float | None = None
        self._has_opened = self._is_opening_settled = False

    @property
    def is_known(self) -> bool:
        return self._background_db > -math.inf

    def resumed(self, elapsed_s: float) -> Self:
        """For a stream of the same speaker that begins this much later."""
        later = copy.deepcopy(self)
        later._falls_from_s -= elapsed_s
        later._is_opening_settled = self._opening_db is not None
        return later

    def claims(self, utterance: Boundary) -> bool:
        """Whether this speech is background. If so, its level is ignored from now on."""
        levels_db, far_db = utterance.levels_db, self._far_db(utterance.end_s)
        if max(levels_db) < far_db:
            self._ignore(max(levels_db))
            return True
        for is_far, run in groupby(levels_db, lambda level_db: level_db < far_db - STRETCH_DB):
            if is_far and len(stretch := list(run)) >= STRETCH_FRAMES:
                self._ignore(max(stretch))
        return False

    def add_speaker(self, utterance: Boundary, is_calm: bool) -> bool:
        """Learn from speech that is not background. True, once, if it shows the opening to be."""
        loudest_db, *_, held_db = heapq.nlargest(HELD_FRAMES, utterance.levels_db)
        if loudest_db < self._speaker_db - FAR_BELOW_DB:  # it was let in after a silence
            self._levels.clear()
            self._calm_levels.clear()
            self._background_db = -math.inf
        self._levels.append(held_db)
        self._calm_levels += [held_db] * is_calm
        calm_db = _top(self._calm_levels)
        n_calm = sum(level_db > calm_db - CLEARLY_LOUDER_DB for level_db in self._calm_levels)
        raised_db = RAISED_DB[min(n_calm, len(RAISED_DB) - 1)]
        self._speaker_db = max(calm_db, _top(self._levels) - raised_db)
        was_background = utterance.start_s < OPENING_S and self._judge_opening(loudest_db)
        remembered_s = REMEMBERED_IF_PROVEN_S if self.is_known else REMEMBERED_S
        self._falls_from_s = utterance.end_s + remembered_s
        return was_background

    def is_in_doubt(self, now_s: float) -> bool:
        """Whether the stream opened so faintly that this may yet prove to be background."""
        if now_s >= OPENING_S or self._opening_db is None:
            return False
        return self._opening_db < FAINT_DB and not self._is_opening_settled

    def ignored_db(self, now_s: float) -> float:
        return min(self._background_db, self._far_db(now_s))

    def _judge_opening(self, level_db: float) -> bool:
        opening_db = level_db if self._opening_db is None else self._opening_db
        self._has_opened |= level_db > opening_db + CLEARLY_LOUDER_DB
        self._opening_db = opening_db if self._has_opened else max(opening_db, level_db)
        if self._is_opening_settled or opening_db >= self._speaker_db + LONE_DB - FAR_BELOW_DB:
            return False
        self._ignore(opening_db)
        self._is_opening_settled = True
        return True

    def _ignore(self, level_db: float) -> None:
        self._background_db = max(self._background_db, level_db + MARGIN_DB)

    def _far_db(self, now_s: float) -> float:
        return self._speaker_db - FAR_BELOW_DB - FALL_DB_PER_S * max(now_s - self._falls_from_s, 0)


def _top(levels_db: deque[float]) -> float:
    *_, second, loudest = -math.inf, -math.inf, *sorted(levels_db)
    return max(second, loudest - LONE_DB)
