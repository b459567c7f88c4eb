"""Label the utterances of calls that are known only to be angry or calm.

Most of an angry call is calm. Its anger is taken to be where the model, however faintly, hears more
of it than in nearly all of the calm calls' speech. What is neither clearly so nor clearly calm gets
no label.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from streamemo.arrays import Floats, Labels
from streamemo.events import ANGER, NEUTRAL
from streamemo.model.model import Model
from streamemo.training.calls.analysis import AnalysedCall
from streamemo.training.calls.replay import Track

SMOOTHING = (1 / 3,) * 3  # anger comes in runs
USUAL_SHARE = 0.4  # of a call's utterances, those that are least angry are its usual level
# Shares of the calm calls' utterances: that a rise within a call must pass, that a level alone must
# pass, and that an angry call's calm must be among.
RISE_SHARE, LEVEL_SHARE, CALM_SHARE = 0.92, 0.99, 0.8
FEWEST_ANGRY, MOST_ANGRY = 3, 12  # from one call
N_LIVELIEST, N_OTHER_CALM = 8, 24  # from one call


def label_calls(
    model: Model, calls: Sequence[AnalysedCall[Track]], rng: np.random.Generator
) -> Iterator[tuple[AnalysedCall[Track], Track, Labels]]:
    """For each stream. Of an angry call's streams, only the angriest is taken to hold its anger."""
    odds = [[_smoothed_odds(model, track) for track in call.streams] for call in calls]
    pairs = list(zip(calls, odds, strict=True))
    calm = [each for call, its_odds in pairs if not call.recording.is_angry for each in its_odds]
    least_rise, least_level, calm_level = np.inf, 0.0, 0.0  # with no calm calls, the model's word
    if calm:
        least_rise = np.quantile(np.concatenate(list(map(_rise, calm))), RISE_SHARE)
        least_level, calm_level = np.quantile(np.concatenate(calm), [LEVEL_SHARE, CALM_SHARE])
    for call, its_odds in pairs:
        for track, level in zip(call.streams, its_odds, strict=True):
            labels, order = np.full(len(level), "", object), np.argsort(-level)
            if not call.recording.is_angry:
                labels[order[:N_LIVELIEST]] = NEUTRAL
                labels[rng.permutation(order[N_LIVELIEST:])[:N_OTHER_CALM]] = NEUTRAL
            elif level.max() == max(other.max() for other in its_odds):
                is_calm = (level <= np.median(level)) & (level <= calm_level)
                labels[rng.permutation(np.flatnonzero(is_calm))[:N_OTHER_CALM]] = NEUTRAL
                n_angry = np.count_nonzero((_rise(level) > least_rise) | (level > least_level))
                labels[order[: np.clip(n_angry, FEWEST_ANGRY, MOST_ANGRY)]] = ANGER
            yield call, track, labels


def _smoothed_odds(model: Model, track: Track) -> Floats:
    odds = [each.tone.anger_odds for each in track.heard_by(model)]
    return np.convolve(np.pad(odds, 1, "edge"), SMOOTHING, "valid")


def _rise(odds: Floats) -> Floats:
    rise: Floats = odds - np.quantile(odds, USUAL_SHARE)
    return rise
