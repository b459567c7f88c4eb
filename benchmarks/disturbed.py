"""Do other voices and poor lines raise alerts on calm calls, or hide the caller?

Each recording of `calls` is played to the default model as it is, and then disturbed. The other
voices are EMOVO's angry clips, which the model was not trained on. It needs sox and ffmpeg.
"""

import subprocess
from functools import partial

import numpy as np
import soundfile

from benchmarks.calls import PHONE_RATE, Played, ScriptWriter, splice
from benchmarks.common import call_files, data_folder, of_type, print_table
from streamemo import Levels, Monitor, load_model
from streamemo.training import load_corpus
from tests.helpers import as_dicts, speech_level

RAW = f"-t f32 -r {PHONE_RATE} -c 1 -"
GATE = "volume=-8dB,afftdn=nr=30:nf=-35,agate=threshold=0.02"
ECHO_DELAY_S = 0.12


def piped(command, samples, _other):
    done = subprocess.run(command.split(), input=samples.tobytes(), capture_output=True, check=True)
    return np.frombuffer(done.stdout, "<i2") / 32768, None


def sox(effects):
    return partial(piped, f"sox -V1 -D {RAW} -t s16 - {effects}")


def mixed(below_db, samples, other):
    gain = speech_level(samples) / speech_level(other) * 10 ** (-below_db / 20)
    return samples + gain * other, None


def echo(below_db, samples, other):
    """The agent is as loud as the caller, and their channel is given too."""
    agent = other * speech_level(samples) / speech_level(other)
    late = np.pad(agent, (round(ECHO_DELAY_S * PHONE_RATE), 0))[: len(samples)]
    return samples + late * 10 ** (-below_db / 20), agent


DISTURBANCES = {
    "None": lambda samples, _: (samples, None),
    "Angry voices 25 dB below": partial(mixed, 25),
    "Angry voices 35 dB below": partial(mixed, 35),
    "An angry agent's echo 25 dB below": partial(echo, 25),
    "An angry agent's echo 15 dB below": partial(echo, 15),
    "A DC offset of 8%": lambda samples, _: (samples + 0.08, None),
    "A noise suppressor and gate": partial(
        piped, f"ffmpeg -v error -f f32le -ar {PHONE_RATE} -i - -af {GATE} -f s16le -"
    ),
    "A line 28 dB quieter": sox("gain -28"),
    "A voice five semitones higher": sox("gain -6 pitch 500"),
    "A speakerphone in a room": sox("gain -10 reverb 60 50 40 highpass 450"),
}


def listen(model, samples, agent):
    monitor = Monitor(model, PHONE_RATE)
    if agent is not None:
        levels = Levels(PHONE_RATE)
        levels.feed(agent)
        monitor.ignore_echo_of(levels)
    return Played(as_dicts(monitor.feed(samples) + monitor.close()), [])


def heard(call, n_samples):
    """Whether each sample is within an utterance."""
    marks = np.zeros(n_samples, bool)
    for u in of_type(call.events, "utterance"):
        marks[round(u["start"] * PHONE_RATE) : round(u["end"] * PHONE_RATE)] = True
    return marks


def quieter_second_voice(data, model):
    """The share of a second reader's speech that is still heard when it is 10 dB quieter."""
    writer, rng = ScriptWriter(load_corpus(data / "interviews")), np.random.default_rng(0)
    n_kept = n_heard = 0
    for speaker in writer.speakers:
        samples, spans = splice(writer.with_agent(speaker, writer.pick(speaker, "neutral", 2)), rng)
        turns = [slice(round(a * PHONE_RATE), round(b * PHONE_RATE)) for a, b in spans]
        is_second = np.zeros(len(samples), bool)
        for number, turn in enumerate(turns):
            samples[turn] *= 0.1 / speech_level(samples[turn])
            is_second[turn] = number % 2
        level, quieter = (
            heard(listen(model, samples * np.where(is_second, gain, 1), None), len(samples))
            for gain in (1, 10**-0.5)
        )
        n_kept, n_heard = (
            n_kept + (level & quieter & is_second).sum(),
            n_heard + (level & is_second).sum(),
        )
    return n_kept / n_heard


if __name__ == "__main__":
    data, model = data_folder(), load_model("default")
    writer, rng = ScriptWriter(load_corpus(data / "emovo")), np.random.default_rng(0)
    calls = [soundfile.read(path, dtype="float32")[0] for path in call_files(data)]
    others = [
        np.resize(splice(writer.pick(speaker, "anger", 14), rng)[0], len(samples))
        for speaker, samples in zip(writer.cast(len(calls), "anger"), calls, strict=True)
    ]
    rows, clean = [], None
    for name, disturb in DISTURBANCES.items():
        played = [listen(model, *disturb(*pair)) for pair in zip(calls, others, strict=True)]
        marks = np.concatenate([heard(call, len(x)) for call, x in zip(played, calls, strict=True)])
        clean = marks if clean is None else clean
        n_alerted, peak = sum(call.n_alerts > 0 for call in played), max(c.peak for c in played)
        kept, added = (marks & clean).sum() / clean.sum(), (marks & ~clean).sum() / clean.sum()
        rows.append(
            [name, f"{n_alerted} of {len(calls)}", f"{peak:.2f}", f"{kept:.1%}", f"{added:.1%}"]
        )
    print_table(["Disturbance", "Alerted", "Peak score", "Speech kept", "Time added"], rows)
    print(
        f"a second voice 10 dB quieter: {quieter_second_voice(data, model):.1%} of its speech kept"
    )
