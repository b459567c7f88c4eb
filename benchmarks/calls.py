"""Join labelled clips into calls, and play them through a `Monitor`, which is told no label."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from benchmarks.common import of_type
from streamemo.training.extraction.simulated_line import PHONE_RATE, SimulatedLine
from tests.helpers import monitor_events

PAUSE_S = (0.5, 1.5)
N_CALM_OPENING = 4
BURST_S, BURST_EVERY_S = 0.6, 4.0
FOUR = ("anger", "happiness", "neutral", "sadness")
PHONE = SimulatedLine()
ROOM = SimulatedLine(
    reverberation_s=0.5, direct_db=5, snr_db=30, noise_colour=0.8, band_hz=(60, 3900), codec=None
)


@dataclass
class Played:
    events: list
    spans: list  # the start and end of each clip in the call

    @property
    def n_alerts(self):
        return len(of_type(self.events, "alert"))

    @property
    def peak(self):
        return max((u["score"] for u in of_type(self.events, "utterance")), default=0)

    def alerted_after(self, index):
        """Whether there is an alert, and none comes before that clip."""
        alerts = of_type(self.events, "alert")
        return bool(alerts) and alerts[0]["at"] >= self.spans[index][0]

    def passed_after(self, index, score):
        """The same, had the alert come as soon as the score passed this."""
        over = [u["end"] for u in of_type(self.events, "utterance") if u["score"] > score]
        return bool(over) and over[0] >= self.spans[index][0]

    def utterances(self, first, last):
        start_s, end_s = self.spans[first][0], self.spans[last][1]
        return [
            u
            for u in of_type(self.events, "utterance")
            if start_s < (u["start"] + u["end"]) / 2 < end_s
        ]


class ScriptWriter:
    """Makes up calls from each speaker's clips. A script is a list of clips."""

    def __init__(self, clips):
        self.rng = np.random.default_rng(0)
        self.speakers = defaultdict(lambda: defaultdict(list))
        for clip in clips:
            self.speakers[clip.speaker_key][clip.emotion].append(clip)

    def cast(self, n_calls, *emotions):
        """A speaker for each call, from those who have these emotions."""
        able = [name for name, clips in self.speakers.items() if all(clips[e] for e in emotions)]
        return np.resize(able, n_calls).tolist()

    def pick(self, speaker, emotion, n_clips):
        """No clip comes twice until all have come once."""
        clips = self.speakers[speaker][emotion]
        return [clips[index] for index in np.resize(self.rng.permutation(len(clips)), n_clips)]

    def turning(self, speaker, emotion="anger", n_clips=5):
        return self.pick(speaker, "neutral", N_CALM_OPENING) + self.pick(speaker, emotion, n_clips)

    def after_calm(self, clip):
        calm = [other for other in self.pick(clip.speaker_key, "neutral", 4) if other != clip]
        return [*calm[:3], clip]

    def with_agent(self, speaker, script):
        """A calm second voice speaks before each clip."""
        others = [name for name, clips in self.speakers.items() if clips["neutral"]]
        agent = self.rng.choice([other for other in others if other != speaker])
        turns = zip(self.pick(agent, "neutral", len(script)), script, strict=True)
        return [clip for turn in turns for clip in turn]


def splice(script, rng, line=PHONE, bursts=False):
    """The call's samples, and each clip's span. With `bursts`, angry clips are cut short."""
    parts, spans, at = [], [], 0
    for clip in script:
        samples, pause_s = transmitted(clip, line), rng.uniform(*PAUSE_S)
        if bursts and clip.emotion == "anger":
            samples, pause_s = _loudest(samples, BURST_S), BURST_EVERY_S - BURST_S
        pause = rng.normal(0, 3e-4, round(pause_s * PHONE_RATE)).astype(np.float32)
        parts += [pause, samples]
        at += len(pause) + len(samples)
        spans.append(((at - len(samples)) / PHONE_RATE, at / PHONE_RATE))
    return np.concatenate(parts), spans


def play(scripts, model, line=PHONE, bursts=False, offset_s=0.0):
    """The same scripts always give the same audio, less `offset_s` from its start."""
    rng, skipped = np.random.default_rng(0), round(offset_s * PHONE_RATE)
    calls = (splice(script, rng, line, bursts) for script in scripts)
    return [Played(monitor_events(model, samples[skipped:]), spans) for samples, spans in calls]


def votes(model, scripts):
    """For the last clip of each script: its emotion, the likeliest of those that the scripts end
    in, and that one's probability with the priors divided out."""
    emotions = sorted({script[-1].emotion for script in scripts})
    priors, outcomes = dict(zip(model.emotions, model.priors, strict=True)), []
    for script, call in zip(scripts, play(scripts, model), strict=True):
        totals = Counter()
        for u in call.utterances(len(script) - 1, len(script) - 1):
            evidence = {e: u["probabilities"][e] / priors[e] + 1e-9 for e in emotions}
            scale = (u["end"] - u["start"]) / sum(evidence.values())
            totals.update({emotion: scale * chance for emotion, chance in evidence.items()})
        guess, total = max(totals.items(), key=lambda pair: pair[1], default=(None, 0))
        outcomes.append((script[-1].emotion, guess, total / (totals.total() or 1)))
    return outcomes


def uar(outcomes):
    truths = {truth for truth, _, _ in outcomes}
    return np.mean([np.mean([g == t for t, g, _ in outcomes if t == e]) for e in truths])


def calibration_error(outcomes):
    """Over ten bins of confidence."""
    gaps = Counter()
    for truth, guess, confidence in outcomes:
        gaps[min(int(10 * confidence), 9)] += (guess == truth) - confidence
    return sum(map(abs, gaps.values())) / len(outcomes)


@lru_cache(maxsize=4000)
def transmitted(clip, line=PHONE):
    return line.transmit(*clip.read(), np.random.default_rng(0))[0]


def _loudest(samples, duration_s):
    size = min(round(duration_s * PHONE_RATE), len(samples))
    energy = np.cumsum(np.square(np.pad(samples, (1, 0)), dtype=float))
    start = int(np.argmax(energy[size:] - energy[:-size]))
    return samples[start : start + size]
