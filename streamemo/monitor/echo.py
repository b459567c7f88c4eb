"""Recognise the agent's echo in the caller's channel, from the agent's level alone.

Being quieter than the agent is not enough, since angry callers interrupt. An echo's level also
rises and falls with the agent's, a moment later. Once that delay and the echo's loss are known, the
segmenter ignores sound that they explain.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamemo.audio.levels import Levels
from streamemo.audio.segmenter import FRAME_S, Boundary

# The two sides of a live call arrive apart, so an echo may even seem to come first.
SHORTEST_DELAY_S, LONGEST_DELAY_S = -0.21, 0.9
LEAST_LOSS_DB = 8.0
RANGE_DB = 20.0  # levels are compared down to this far below their peaks; the rest is line noise
LEAST_CORRELATION = 0.85
# A shorter utterance than the second of these may match by chance, so it is believed only if the
# match before it had about the same delay and loss.
SHORTEST_S, CONVINCING_S = 0.8, 1.8
SAME_DELAY_S, SAME_LOSS_DB = 0.04, 3.0
MARGIN_DB = 4.0
BEFORE_FRAMES, AFTER_FRAMES = 3, 1  # of the agent's, that may be heard in one frame of echo


class Echo:
    """`offset_s` is where the caller's stream begins on the timeline of the agent's."""

    def __init__(self, agent: Levels, offset_s: float) -> None:
        self._agent, self._offset_s = agent, offset_s
        self._delay_s, self._loss_db = 0.0, math.inf
        self._matched = (0.0, math.inf)  # the delay and the loss of the last match

    @property
    def is_known(self) -> bool:
        return self._loss_db < math.inf

    def claims(self, utterance: Boundary) -> bool:
        """Whether this speech is the agent's echo. If so, such echo is ignored from now on."""
        start_s = utterance.closed_s - len(utterance.levels_db) * FRAME_S
        duration_s = utterance.end_s - start_s
        if duration_s < SHORTEST_S:
            return False
        heard = np.array(utterance.levels_db[: round(duration_s / FRAME_S)])
        start_s += self._offset_s
        n_delays = round((LONGEST_DELAY_S - SHORTEST_DELAY_S) / FRAME_S) + 1
        agent = self._agent.from_time(start_s - LONGEST_DELAY_S, len(heard) + n_delays - 1)
        sent = sliding_window_view(agent, len(heard))
        losses_db = sent.max(axis=1) - heard.max()
        correlations = (_shape(sent) @ _shape(heard)) * (losses_db >= LEAST_LOSS_DB)
        best = int(correlations.argmax())
        if correlations[best] < LEAST_CORRELATION:
            return False
        earlier_delay_s, earlier_loss_db = self._matched
        self._matched = delay_s, loss_db = LONGEST_DELAY_S - best * FRAME_S, float(losses_db[best])
        has_same_delay = abs(delay_s - earlier_delay_s) < SAME_DELAY_S
        is_repeated = has_same_delay and abs(loss_db - earlier_loss_db) < SAME_LOSS_DB
        if is_echo := is_repeated or duration_s >= CONVINCING_S:
            self._delay_s, self._loss_db = self._matched
        return is_echo

    def ignored_db(self, now_s: float) -> float:
        if not self.is_known:
            return -math.inf
        start_s = now_s + self._offset_s - self._delay_s - BEFORE_FRAMES * FRAME_S
        sent = self._agent.from_time(start_s, BEFORE_FRAMES + 1 + AFTER_FRAMES)
        return float(sent.max()) - self._loss_db + MARGIN_DB


def _shape(levels_db: np.ndarray) -> np.ndarray:
    """Centred and of unit length, so that the product of two is their correlation."""
    clipped = np.maximum(levels_db, levels_db.max(axis=-1, keepdims=True) - RANGE_DB)
    centred = clipped - clipped.mean(axis=-1, keepdims=True)
    unit: np.ndarray = centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9)
    return unit
