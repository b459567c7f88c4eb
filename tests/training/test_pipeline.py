from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streamemo import load_model
from streamemo.training import (
    FeatureSet,
    Settings,
    evaluate_method,
    extract_features,
    load_corpus,
    train_model,
)
from streamemo.training.alert_threshold import find_alert_threshold
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.fingerprints import fingerprints
from streamemo.training.evaluation.predictions import Predictions
from streamemo.training.evaluation.scores import score
from streamemo.training.extraction import extract
from streamemo.training.extraction.simulated_line import CODECS, SimulatedLine
from tests.helpers import RATE, voice

MFCC = FeatureSet("mfcc14")
QUICK = Settings(features=MFCC, augment=0, confusion="1nn")


def test_the_cache_serves_a_second_run_until_a_clip_changes(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "a.wav", np.pad(voice(150, 1), 2400), RATE)
    first = extract_features([Clip(path, "x")], MFCC, augment=2, n_jobs=1)
    with monkeypatch.context() as patch:
        patch.delattr(extract, "extract_segments")
        np.testing.assert_array_equal(
            extract_features([Clip(path, "x")], MFCC, augment=2).features, first.features
        )
    soundfile.write(path, np.pad(voice(200, 1.1), 2400), RATE)
    assert extract_features([Clip(path, "x")], MFCC).features[0, 12] == pytest.approx(200, rel=0.02)


def test_a_damaged_cache_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMEMO_CACHE", str(tmp_path / "cache"))
    soundfile.write(path := tmp_path / "a.wav", np.pad(voice(150, 1), 2400), RATE)
    first = extract_features([Clip(path, "x")], MFCC).features
    [entry] = (tmp_path / "cache" / "features").iterdir()
    whole = entry.read_bytes()
    for damaged in (whole[:-9], whole.replace(first.tobytes(), bytes(first.nbytes))):
        entry.write_bytes(damaged)
        np.testing.assert_array_equal(extract_features([Clip(path, "x")], MFCC).features, first)


def test_spans_label_parts_of_a_long_recording(tmp_path):
    soundfile.write(
        path := tmp_path / "long.flac",
        np.concatenate([np.pad(voice(hz, 1), 4000) for hz in (150, 250)]),
        RATE,
    )
    examples = extract_features(
        [Clip(path, "x", end_s=2), Clip(path, "y", start_s=2), Clip(path, "y", start_s=9)], MFCC
    )
    assert examples.features[:, 12] == pytest.approx([150, 250], rel=0.03)
    assert examples.skipped == {2: "it starts after the end of the file"}


@pytest.mark.parametrize("codec", CODECS)
def test_a_line_keeps_the_phone_band_only(codec):
    noise = np.random.default_rng(0).normal(0, 0.1, 32000).astype(np.float32)
    carried, rate = SimulatedLine(codec=codec).transmit(noise, 16000, np.random.default_rng(0))
    power = np.abs(np.fft.rfft(carried)) ** 2
    assert (rate, len(carried)) == (RATE, 16000)
    assert power[:200].mean() < power[1000:6000].mean() / 5


def test_a_model_gets_a_baseline_and_a_speech_check_where_it_can(corpus, default):
    clips = load_corpus(corpus)
    model = train_model(clips, Settings(augment=1, confusion="1nn"), n_jobs=1)
    assert (bool(model.baseline), bool(model.speech_check), model.priors) == (
        True,
        True,
        (0.225, 0.55, 0.225),
    )
    plain = train_model([clip for clip in clips if clip.emotion != "neutral"], QUICK, n_jobs=1)
    assert (plain.baseline, plain.priors) == (None, (0.5, 0.5))


def test_the_alerts_threshold_is_stored_and_rises_with_what_passes_for_anger(corpus, tmp_path):
    clips = load_corpus(corpus)
    model = train_model(clips, QUICK, n_jobs=1)
    model.save(tmp_path / "m.joblib")
    assert load_model(tmp_path / "m.joblib").alert_threshold == model.alert_threshold == 8
    examples = extract_features(clips, MFCC, n_jobs=1)
    mislabelled = [replace(c, emotion="fear") if c.emotion == "anger" else c for c in clips]
    folds = np.zeros(len(examples.copy), int)
    assert find_alert_threshold(model, replace(examples, clips=mislabelled), folds, 0) > 10
    calm = train_model([clip for clip in clips if clip.emotion != "anger"], QUICK, n_jobs=1)
    assert calm.alert_threshold is None


def test_no_fold_knows_its_test_speakers(corpus):
    clips = load_corpus(corpus)
    honest = evaluate_method(QUICK, clips, 3, n_jobs=1).predictions
    for clip, fold in zip(clips, honest.folds, strict=True):
        for number, model in enumerate(honest.models):
            knows = [mark in model.provenance.fingerprints for mark in fingerprints(clip)]
            assert knows == [number != fold] * 2
    leaky = evaluate_method(QUICK, [replace(c, fold=c.path.stem) for c in clips], n_jobs=1)
    assert "both training and test" in leaky.warnings[0]


def test_scores_of_known_predictions():
    clips = [Clip(Path(str(n)), emotion, "ann") for n, emotion in enumerate("aaaabb")]
    chances = np.array([[0.45, 0.05, 0.5]] * 3 + [[0, 0, 0]] + [[0.1, 0.9, 0], [0.9, 0.1, 0]])
    scores = score(Predictions(clips, ("a", "b", "absent"), chances, None, np.zeros(6, int), ()))
    assert (scores.uar, scores.accuracy) == pytest.approx((0.625, 4 / 6))
    assert scores.confusion["a"] == {"a": 3, "b": 0, "(no speech)": 1}
    assert scores.calibration_error == pytest.approx(7 / 8 * (0.9 - 5 / 7))
