"""Join labelled clips into calls, and play them through `listen`, which is told no label."""

import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common import listen, of_type
from streamemo.training.extraction.simulated_line import PHONE_RATE, SimulatedLine

PAUSE_S = (0.5, 1.5)
N_CALM_OPENING = 4
LONG_CALL_S = 180
PHONE = SimulatedLine()
ROOM = SimulatedLine(
    reverberation_s=0.5, direct_db=5, snr_db=30, noise_colour=0.8, band_hz=(60, 3900), codec=None
)


@dataclass
class Played:
    events: list
    spans: list  # each clip, with its start and end in the call

    @property
    def n_alerts(self):
        return len(of_type(self.events, "alert"))

    @property
    def duration_s(self):
        return self.events[-1]["duration"]

    def alerted_after(self, index):
        """Whether there is an alert, and none comes before that clip."""
        alerts = of_type(self.events, "alert")
        return bool(alerts) and alerts[0]["at"] >= self.spans[index][1]

    def utterances(self, first, last):
        start_s, end_s = self.spans[first][1], self.spans[last][2]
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
        agent = self.rng.choice([other for other in self.speakers if other != speaker])
        turns = zip(self.pick(agent, "neutral", len(script)), script, strict=True)
        return [clip for turn in turns for clip in turn]

    def long_and_calm(self, speaker, n_voices):
        clip_s = np.mean(
            [soundfile.info(c.path).duration for c in self.speakers[speaker]["neutral"][:5]]
        )
        script = self.pick(speaker, "neutral", round(LONG_CALL_S / (clip_s + 1) / n_voices))
        return script if n_voices == 1 else self.with_agent(speaker, script)


def play(scripts, model, line=PHONE):
    rng, transmitted = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        paths, all_spans = [Path(folder, f"{n}.wav") for n in range(len(scripts))], []
        for script, path in zip(scripts, paths, strict=True):
            parts, spans, at = [], [], 0
            for clip in script:
                if clip not in transmitted:
                    transmitted[clip] = line.transmit(*clip.read(), rng)[0]
                pause = rng.normal(0, 3e-4, round(rng.uniform(*PAUSE_S) * PHONE_RATE))
                parts += [pause, transmitted[clip]]
                at += len(pause) + len(transmitted[clip])
                spans.append((clip, (at - len(transmitted[clip])) / PHONE_RATE, at / PHONE_RATE))
            soundfile.write(path, np.concatenate(parts), PHONE_RATE)
            all_spans.append(spans)
        return [Played(*call) for call in zip(listen(paths, model), all_spans, strict=True)]


def live_uar(parts):
    """Of clips that each come after three other, neutral ones. The priors are divided out.

    `parts` are pairs of a model file and the clips to play to it.
    """
    right = defaultdict(list)
    for model, clips in parts:
        writer, emotions = ScriptWriter(clips), {clip.emotion for clip in clips}
        scripts = [writer.after_calm(clip) for clip in clips]
        for clip, script, call in zip(clips, scripts, play(scripts, model), strict=True):
            priors, votes = call.events[0]["priors"], Counter()
            for u in call.utterances(len(script) - 1, len(script) - 1):
                evidence = {e: u["probabilities"][e] / priors[e] for e in priors}
                scale = (u["end"] - u["start"]) / sum(evidence.values())
                votes.update({e: scale * evidence[e] for e in sorted(emotions)})
            right[clip.emotion].append(max(votes, key=votes.get, default=None) == clip.emotion)
    return np.mean([np.mean(hits) for hits in right.values()])
