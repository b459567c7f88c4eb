"""Bring the contents of a model file from an earlier format to the present one."""

from typing import Any

VERSION = 2

Content = dict[str, Any]

# Format 1 stored at most `calm_below`. Its models keep these values, whatever the defaults become.
_FORMAT_1_PARAMETERS = {
    "full_weight_s": 1.2,
    "other_voice_likeness": 0.1,
    "same_voice_likeness": 0.3,
    "close_behind_best": 0.15,
    "far_behind_best": 0.3,
    "repeat_likeness": 0.85,
    "anger_bonus": 0.2,
    "no_bonus_anger": 0.05,
    "full_bonus_anger": 0.25,
    "same_caller_likeness": 0.3,
    "n_recent": 4,
    "calm_below": 0.35,
    "angry_margin": 0.2,
    "doubtful_neutral": 0.5,
    "certain_neutral": 0.8,
    "neutral_power": 2.0,
    "doubtful_anger": 1.0,
    "certain_anger": 2.0,
    "least_weight": 0.1,
    "equal_blend_weight": 0.6,
    "ready_weight": 2.5,
    "fixed_weight": 8.0,
    "most_remembered": 32,
    "trust_power": 3.0,
}


def migrate(content: Content, version: int) -> Content:
    for earlier in range(version, VERSION):
        content = _STEPS[earlier](content)
    return content


def _from_format_1(old: Content) -> Content:
    """A tree held its network, the classifier held the projection, and a baseline was `voices`."""

    def classifier(tree: Content) -> Content:
        return {"tree": tree, "network": tree.pop("network", None)}

    new: Content = old | {
        "features": old["features"] | {"aligned": False},
        "projection": old["classifier"]["projection"],
        "classifier": classifier(old["classifier"]["tree"]),
        "parameters": _FORMAT_1_PARAMETERS,
    }
    if (voices := new.pop("voices", None)) is not None:
        new["baseline"] = {
            "classifier": classifier(voices["tree"]),
            "voice_projection": voices["identity"],
        }
        if "calm_below" in voices:
            new["parameters"] = _FORMAT_1_PARAMETERS | {"calm_below": voices["calm_below"]}
    return new


_STEPS = {1: _from_format_1}
