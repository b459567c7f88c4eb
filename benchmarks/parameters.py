"""Try other values of the default model's parameters, on speakers that it was not trained on.

    python -m benchmarks.parameters DATA calm_below=0.05,0.15 ready_weight=1.5,4

Each value is tried by itself. `streamemo inspect default` lists the parameters.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.calls import N_CALM_OPENING, ScriptWriter, live_uar, play
from benchmarks.common import call_files, data_folder, listen, of_type, print_table
from streamemo import load_model
from streamemo.training import load_corpus

FOUR = ("anger", "happiness", "neutral", "sadness")
N_CALLS_PER_SPEAKER = 10
HEADINGS = ["nEMO UAR", "nEMO escalations alerted", "ordinary calls: anger", "alerts"]


def measure(data, model):
    clips = load_corpus(data / "nemo", emotions=FOUR)
    writer = ScriptWriter(clips)
    scripts = [writer.turning(speaker) for speaker in [*writer.speakers] * N_CALLS_PER_SPEAKER]
    caught = [call.alerted_after(N_CALM_OPENING) for call in play(scripts, model)]
    ordinary = [event for events in listen(call_files(data), model) for event in events]
    angry = [utterance["emotion"] == "anger" for utterance in of_type(ordinary, "utterance")]
    shares = live_uar([(model, clips)]), np.mean(caught), np.mean(angry)
    return [*(f"{share:.1%}" for share in shares), len(of_type(ordinary, "alert"))]


if __name__ == "__main__":
    data, default = data_folder(), load_model("default")
    models = {"as stored": default}
    for name, _, values in (argument.partition("=") for argument in sys.argv[2:]):
        for value in json.loads(f"[{values}]"):
            models[f"{name}={value}"] = default.with_parameters(**{name: value})
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for label, model in models.items():
            model.save(path := Path(folder, "model.joblib"))
            rows.append([label, *measure(data, path)])
    print_table(["", *HEADINGS], rows)
