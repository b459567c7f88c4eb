"""Feed the alert stage a script, in which each letter is an utterance."""

import math

import numpy as np

from streamemo import Cue, Utterance
from streamemo.monitor.alerts import AlertTracker
from streamemo.monitor.cue_score import USUAL_WEIGHT
from streamemo.monitor.tone import Tone

EMOTIONS = ("anger", "happiness", "neutral", "sadness")
SOUNDS = {
    "A": (0.95, 0, 0.05, 0),
    "a": (0.3, 0, 0.7, 0),
    "H": (0.15, 0.84, 0.01, 0),
    "S": (0, 0, 0.05, 0.95),
    ".": (0, 0, 1, 0),
    "o": (0, 0, 1, 0),  # in another voice
}


def events_of(script, score, length_s=2, every_s=4, usual_odds=-2.0, progress=1.0, cues=()):
    """A space is a silence. Each cue has its kind, its place in the script, and where it comes."""
    tracker, events = AlertTracker(score), []
    for n, sound in enumerate(script + " "):
        for kind, place, _ in (cue for cue in cues if cue[2] == n - 1):
            cue = Cue(kind=kind, start=place * every_s, at=place * every_s + length_s)
            events += tracker.add_cue(cue, 1.0 if kind == "alone" else USUAL_WEIGHT)
        if sound != " ":
            events += tracker.process(
                tone_of(sound, n * every_s, n * every_s + length_s, usual_odds, progress)
            )
    return events


def tone_of(sound, start_s, end_s, usual_odds=-2.0, progress=1.0):
    chances = dict(zip(EMOTIONS, SOUNDS[sound], strict=True))
    fields = {"emotion": max(chances, key=chances.get), "confidence": max(chances.values())}
    utterance = Utterance(start=start_s, end=end_s, probabilities=chances, **fields)
    odds = math.log((chances["anger"] + 1e-6) / chances["neutral"])
    return Tone(
        utterance, chances, odds, usual_odds, progress, np.array([-1.0 if sound == "o" else 1.0])
    )
