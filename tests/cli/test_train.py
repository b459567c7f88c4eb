import csv
import json
import shutil

import numpy as np
import pytest
import soundfile

from streamemo import StreamemoError, load_model
from streamemo.training import Settings, load_corpus, train_model
from streamemo.training.network import ensemble
from tests.helpers import listen, of_type, posix_only, refusal, run, run_here

QUICK = ("--features", "mfcc14", "--augment", 0, "--workers", 1)


@pytest.fixture(scope="module")
def tree(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tree.joblib"
    done = run(
        "train",
        corpus,
        "--method",
        "ga",
        "--ga",
        "population=8",
        "--svm",
        "kernel=linear",
        "-o",
        path,
        *QUICK,
    )
    assert "ga.population=8" in done.stderr
    return path


def test_a_trained_tree_listens_and_tells_how_it_was_made(tree, corpus):
    events = listen(corpus / "anger/s0/0.wav", "--model", tree)
    assert [u["emotion"] for u in of_type(events, "utterance")] == ["anger"]
    text = run("inspect", tree).stdout
    for fact in ("linear SVM", "sadness", "of 14 features", "ga.population=8", "6 named speakers"):
        assert fact in text
    assert corpus.name.encode() not in tree.read_bytes()


@pytest.mark.parametrize("method", ["ga", "ward"])
def test_a_tree_after_a_network_listens_and_names_its_inputs(corpus, tmp_path, method):
    path = tmp_path / "tree.joblib"
    run_here("train", corpus, "--method", method, "--network", "-o", path, *QUICK)
    events = listen(corpus / "anger/s0/0.wav", "--model", path)
    assert [u["emotion"] for u in of_type(events, "utterance")] == ["anger"]
    text = run_here("inspect", path).stdout
    for fact in (
        "of the network's 16 learnt features",
        "14 components to 480 gated units",
        "network=true",
    ):
        assert fact in text


def test_an_output_never_replaces_an_input(corpus, tmp_path):
    shutil.copytree(corpus, tmp_path / "c")
    (tmp_path / "c/list.csv").rename(tmp_path / "c/manifest.csv")
    for name in ("manifest.csv", "anger/s0/0.wav"):
        assert "also an input" in refusal(
            "train", tmp_path / "c", "-o", tmp_path / "c" / name, run=run_here
        )


def test_scoring_on_the_training_speakers_warns(tree, corpus):
    done = run_here("evaluate", corpus / "list.csv", "--model", tree, "--json")
    assert "trained on 6 of these 6" in done.stderr
    assert json.loads(done.stdout)["uar"] == 1


@pytest.mark.parametrize("method", ["ga", "ward", "flat"])
def test_cross_validation_with_its_page_and_rows(corpus, tmp_path, method):
    outputs = ("--report", tmp_path / "r.html", "--predictions", tmp_path / "p.csv")
    done = run_here(
        "evaluate",
        corpus,
        "--method",
        method,
        "--folds",
        3,
        "--confusion",
        "1nn",
        "--json",
        *outputs,
        *QUICK,
    )
    scores = json.loads(done.stdout)
    assert scores["uar_interval"][0] <= scores["uar"] > 0.9
    with (tmp_path / "p.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), len({(row["speaker"], row["fold"]) for row in rows})) == (72, 6)
    page = (tmp_path / "r.html").read_text("utf-8")
    figures = {"ga": "GA convergence", "ward": "Dendrogram", "flat": "Reliability plot"}
    assert f'alt="{figures[method]}" src="data:' in page


def test_bad_clips_are_listed_and_one_voice_gets_a_plain_warning(corpus, tmp_path):
    for emotion in ("anger", "neutral"):
        shutil.copytree(corpus / emotion / "s0", tmp_path / "clips" / emotion)
    (tmp_path / "clips/anger/broken.wav").write_text("no")
    soundfile.write(tmp_path / "clips/anger/silent.wav", np.zeros(8000), 8000)
    done = run_here("train", tmp_path / "clips", "-o", tmp_path / "m.joblib", *QUICK)
    for fact in ("broken.wav: unreadable", "silent.wav: no speech", "these voices only"):
        assert fact in done.stderr
    assert load_model(tmp_path / "m.joblib").baseline is None
    scores = json.loads(
        run_here("evaluate", tmp_path / "clips", "--model", tmp_path / "m.joblib", "--json").stdout
    )
    assert scores["recall"] == {"anger": 0.8, "neutral": 1}  # the silent clip counts as wrong


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--emotions anger", "two emotions"),
        ("--emotions fear,anger", "no clip is labelled fear"),
        ("--ga size=3", "population"),
        ("--rate 44100", "8000"),
        ("--method flat", "ga or ward"),
    ],
)
def test_mistakes_come_before_the_slow_work_and_leave_the_old_model(corpus, tmp_path, flags, cause):
    (old := tmp_path / "old.joblib").write_bytes(b"old")
    assert cause in refusal("train", corpus, "-o", old, *flags.split(), run=run_here)
    assert old.read_bytes() == b"old"


@posix_only
def test_what_is_written_is_private(tree, corpus, tmp_path):
    paths = [tmp_path / "r.html", tmp_path / "p.csv"]
    run_here("evaluate", corpus, "--model", tree, "--report", paths[0], "--predictions", paths[1])
    assert [path.stat().st_mode & 0o777 for path in (tree, *paths)] == [0o600] * 3


@pytest.mark.parametrize(("flags", "n_support"), [((), 300), (("--svm", "n_support=310"), 310)])
def test_the_number_of_support_vectors_is_the_users_if_given(
    corpus, tmp_path, monkeypatch, flags, n_support
):
    monkeypatch.setattr(ensemble, "FEWEST_STEPS", 1)
    path = tmp_path / "tree.joblib"
    quick = ("--features", "mfcc14", "--augment", 8, "--workers", 1, "--confusion", "1nn")
    run_here("train", corpus, "--network", "-o", path, *quick, *flags)
    assert len(load_model(path).classifier.tree.support) == n_support


def test_the_flat_svm_is_not_trained_as_a_tree(corpus):
    with pytest.raises(StreamemoError, match="ga or ward"):
        train_model(load_corpus(corpus), Settings("flat"))
