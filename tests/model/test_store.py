import os
import pickle
from pathlib import Path

import joblib
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo import load_model
from streamemo.errors import ModelError
from streamemo.model.store import BUNDLED, bundled_path
from tests.helpers import monitor_events

FIRST_FORMAT = Path(__file__).with_name("format-1.joblib")


def test_a_saved_model_gives_the_same_events(classic, speech, tmp_path):
    classic.save(tmp_path / "copy.joblib")
    assert monitor_events(load_model(tmp_path / "copy.joblib"), speech) == monitor_events(
        classic, speech
    )


def test_the_first_format_still_opens_whole():
    model = load_model(FIRST_FORMAT)
    assert (model.features.name, model.emotions) == ("mfcc14", ("anger", "neutral", "sadness"))
    assert model.voices
    assert len(model.provenance.searches) == 2


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_models_are_small_joblib_files_with_no_paths(name):
    path = bundled_path(name)
    assert joblib.load(path)["version"] == 1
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
        (pickle.dumps({"format": "streamemo model", "version": 2}), "upgrade"),
        (pickle.dumps({"format": "streamemo model", "version": 1, "model": {}}), "damaged"),
    ],
    ids=range(6),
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
