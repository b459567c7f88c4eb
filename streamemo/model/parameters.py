"""The numbers of the baseline and the alert that are chosen, not learnt. A model stores its own.

A likeness is the cosine between two utterances' voice vectors. A weight is counted in utterances:
one that is long enough and certainly calm weighs 1. Where two fields bound a range, the effect
changes linearly between them.
"""

import math
from dataclasses import astuple, dataclass
from numbers import Integral

from streamemo.errors import ModelError


@dataclass(frozen=True, kw_only=True)
class Parameters:
    # A shorter utterance says less, so it weighs less and stays nearer to the priors.
    full_weight_s: float = 1.2

    # Which remembered utterances are in the same voice as a new one.
    other_voice_likeness: float = 0.05
    same_voice_likeness: float = 0.25
    close_behind_best: float = 0.3  # one that is this much less alike than the best counts fully
    far_behind_best: float = 0.6  # and one that is this much less alike does not count
    repeat_likeness: float = 0.85  # only a repeated phrase is so alike; it is not taken as the best
    anger_bonus: float = 0.2  # added to likenesses, because anger changes a voice
    no_bonus_anger: float = 0.05  # the range of anger's probability over which it is added
    full_bonus_anger: float = 0.25
    # After a reconnection, a voice this alike is the same caller. In doubt, an alert is repeated.
    same_caller_likeness: float = 0.3

    # Which utterances are calm. Calls open calmly, so a new voice is taken to be calm unless it
    # sounds angry even with no baseline. That is averaged over its last few utterances, so that
    # one milder sentence cannot start a baseline that makes the rest seem calm too.
    n_recent: int = 4
    calm_below: float = 0.35  # with this probability of anger or less, it is fully calm
    angry_margin: float = 0.2  # and with this much more, not at all
    # As the baseline forms, an utterance must instead sound neutral against it.
    doubtful_neutral: float = 0.5
    certain_neutral: float = 0.8
    neutral_power: float = 2.0  # that test counts by the baseline's progress to this power
    # Whatever came before, an utterance is not calm if its own probability of anger is this high.
    doubtful_anger: float = 0.4
    certain_anger: float = 0.7
    least_weight: float = 0.1  # a lighter utterance is not remembered

    # How the baseline grows, and how much it counts.
    equal_blend_weight: float = 0.6  # here, the trees with and without it count equally
    ready_weight: float = 2.5
    fixed_weight: float = 3.3  # it then takes no more, so that long anger cannot wear it away
    most_remembered: int = 32  # utterances, over all the voices of a stream
    # An unfinished baseline may hold anger that was misheard. While the voice sounds angry without
    # it, it counts by its progress to this power.
    trust_power: float = 4.0

    # The alert's evidence. Odds are logs, with no priors. An utterance adds the amount by which its
    # odds of anger against neutral pass a reference, within these limits.
    most_evidence: float = 3.2
    most_relief: float = 0.6  # taken away by a calm utterance, if it is in the angry voice
    full_evidence_s: float = 0.5  # a shorter utterance counts in proportion
    reference_odds: float = -0.7
    usual_share: float = 0.6  # of the odds of the voice's calm utterances, added to the reference
    # With no baseline, a lively voice cannot be told from a slightly angry one.
    first_reference_odds: float = 2.3
    first_weight: float = 0.85
    half_life_s: float = 33.0
    n_calming: float = 4.0  # from this many calm utterances in a row, each halves the evidence
    # The evidence counts as its mean odds of anger against cheer rise through this range.
    cheerful_odds: float = -0.3
    not_cheerful_odds: float = 0.3
    least_cheer: float = 0.03  # added to its probability, so that no one utterance settles it

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, astuple(self))):
            raise ModelError("a model's parameters must be finite numbers")
        for name in _POSITIVE:
            if getattr(self, name) <= 0:
                raise ModelError(f"the parameter {name} must be above 0")
        for name in ("n_recent", "most_remembered"):
            if not isinstance(getattr(self, name), Integral):
                raise ModelError(f"the parameter {name} must be a whole number")
        for low, high in _RANGES:
            if getattr(self, low) >= getattr(self, high):
                raise ModelError(f"the parameter {low} must be below {high}")


_POSITIVE = (
    "full_weight_s",
    "n_recent",
    "angry_margin",
    "neutral_power",
    "equal_blend_weight",
    "ready_weight",
    "fixed_weight",
    "most_remembered",
    "trust_power",
    "most_evidence",
    "full_evidence_s",
    "half_life_s",
    "least_cheer",
)
_RANGES = (
    ("other_voice_likeness", "same_voice_likeness"),
    ("close_behind_best", "far_behind_best"),
    ("no_bonus_anger", "full_bonus_anger"),
    ("doubtful_neutral", "certain_neutral"),
    ("doubtful_anger", "certain_anger"),
    ("cheerful_odds", "not_cheerful_odds"),
)
