import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo import load_model
from streamemo.errors import ModelError
from streamemo.model.loading import BUNDLED, bundled_path
from tests.helpers import monitor_events, of_type, voice

FIRST_FORMAT = Path(__file__).with_name("format-1.joblib")


def test_a_saved_model_gives_the_same_events(classic, speech, tmp_path):
    classic.save(tmp_path / "copy.joblib")
    assert monitor_events(load_model(tmp_path / "copy.joblib"), speech) == monitor_events(
        classic, speech
    )


def five_utterances(model):
    """The probabilities and the baseline's progress, for three calm ones and two others."""
    styles = [(130, 1.3, 0.02, 1.6)] * 3 + [(210, 1.3, 0.2, 0.5), (110, 1.3, 0.02, 3)]
    samples = np.concatenate([np.pad(voice(*style), 2400) for style in styles])
    utterances = of_type(monitor_events(model, samples), "utterance")
    return [[*u["probabilities"].values(), u["baseline_progress"]] for u in utterances]


def test_the_first_format_still_opens_whole():
    model = load_model(FIRST_FORMAT)
    assert (model.features.name, model.emotions) == ("mfcc14", ("anger", "neutral", "sadness"))
    assert model.baseline
    assert len(model.provenance.searches) == 2
    np.testing.assert_allclose(
        five_utterances(model),
        [  # as release 0.1.0 gave them
            [0.4468, 0.3006, 0.2526, 0.0],
            [0.4321, 0.3223, 0.2456, 0.05],
            [0.4190, 0.3417, 0.2393, 0.09],
            [0.6597, 0.1608, 0.1795, 0.14],
            [0.3998, 0.2149, 0.3853, 0.14],
        ],
        atol=0.011,
    )


def test_the_first_format_keeps_its_networks_and_parameters_when_saved_again(tmp_path):
    model = load_model(FIRST_FORMAT.with_name("format-1-network.joblib"))
    assert (model.parameters.calm_below, model.parameters.equal_blend_weight) == (0.2, 0.6)
    np.testing.assert_allclose(
        five_utterances(model),
        [  # as release 0.1.0 gave them
            [0.0135, 0.9821, 0.0044, 0.0],
            [0.0147, 0.9750, 0.0103, 0.4],
            [0.0142, 0.9730, 0.0128, 0.7],
            [0.9718, 0.0230, 0.0052, 1.0],
            [0.0376, 0.6456, 0.3168, 1.0],
        ],
        atol=0.011,
    )
    model.save(copy := tmp_path / "copy.joblib")
    assert joblib.load(copy)["version"] == 2
    assert five_utterances(load_model(copy)) == five_utterances(model)


def test_a_tuned_parameter_is_stored_and_takes_effect(tmp_path):
    model = load_model(FIRST_FORMAT.with_name("format-1-network.joblib"))
    model.with_parameters(ready_weight=np.float64(5)).save(tmp_path / "tuned.joblib")
    progress = [row[-1] for row in five_utterances(load_model(tmp_path / "tuned.joblib"))]
    assert progress[:2] == [0, 0.2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"redy_weight": 1}, "no parameter 'redy_weight'"),
        ({"ready_weight": 0}, "above 0"),
        ({"n_recent": 2.5}, "whole number"),
        ({"calm_below": float("nan")}, "finite"),
        ({"certain_neutral": 0.5}, "doubtful_neutral must be below"),
    ],
)
def test_a_parameter_that_cannot_work_is_refused(classic, change, cause):
    with pytest.raises(ModelError, match=cause):
        classic.with_parameters(**change)


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_models_are_small_joblib_files_with_no_paths(name):
    path = bundled_path(name)
    assert joblib.load(path)["version"] == 2
    assert path.stat().st_size < 10_000_000
    assert b"cremad" not in path.read_bytes()


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "trap.joblib").write_bytes(pickle.dumps({"format": Trap()}))
    with pytest.raises(ModelError, match="would run Python code"):
        load_model(tmp_path / "trap.joblib")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a streamemo model"),
        (b"RIFF....WAVE", "not a streamemo model"),
        (pickle.dumps([1, 2]), "not a streamemo model"),
        (FIRST_FORMAT.read_bytes()[:3000], "truncated"),
        (pickle.dumps({"format": "streamemo model", "version": 3}), "upgrade"),
        (pickle.dumps({"format": "streamemo model", "version": 1, "model": {}}), "damaged"),
        (pickle.dumps({"format": "streamemo model", "version": "1"}), "no valid format number"),
    ],
    ids=range(7),
)
def test_other_files_get_their_cause(tmp_path, content, cause):
    (tmp_path / "m.joblib").write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / "m.joblib")


@given(st.data())
def test_a_changed_number_is_noticed(tmp_path_factory, data):
    content = bytearray(FIRST_FORMAT.read_bytes())
    support = load_model(FIRST_FORMAT).classifier.tree.support.tobytes()
    content[content.index(support) + data.draw(st.integers(0, len(support) - 1))] ^= 1
    (path := tmp_path_factory.getbasetemp() / "changed.joblib").write_bytes(content)
    with pytest.raises(ModelError, match="checksum"):
        load_model(path)
