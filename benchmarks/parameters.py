"""Try other values of the default model's parameters, on corpora that it was not trained on.

    python -m benchmarks.parameters DATA usual_share=0,1 half_life_s=20

Each value is tried by itself. `streamemo inspect default` lists the parameters.
"""

import json
import sys

from joblib import Parallel, delayed

from benchmarks.common import data_folder
from benchmarks.unseen import NEVER_TRAINED_ON, report, score_model
from streamemo import load_model

if __name__ == "__main__":
    data, default = data_folder(), load_model("default")
    models = {"as stored": default}
    for name, _, values in (argument.partition("=") for argument in sys.argv[2:]):
        for value in json.loads(f"[{values}]"):
            models[f"{name}={value}"] = default.with_parameters(**{name: value})
    jobs = (delayed(score_model)(data, m, NEVER_TRAINED_ON, False) for m in models.values())
    for label, result in zip(models, Parallel(-1)(jobs), strict=True):
        print(f"\n## {label}\n")
        report([result])
