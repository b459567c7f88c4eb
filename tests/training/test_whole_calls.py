"""`evaluate`, `tune` and `train --from`, on whole calls and on the console's verdicts."""

import json
import shutil
import tomllib
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile

from benchmarks.adaptation import alerted, halves, write_site
from benchmarks.common import call_files
from streamemo import load_model
from streamemo.console.store import cases, database, verdicts
from streamemo.console.store.users import OPERATOR
from streamemo.training.evaluation.call_scores import Estimate, median_of, rate_per_hour
from streamemo.training.evaluation.tuning import Point, choose
from tests.console.test_store import index
from tests.helpers import DEMO, RATE, ROOT, analyse, listen, of_type, refusal, run, run_here
from tests.logs import call_events


@pytest.fixture(scope="module")
def calls(speech, tmp_path_factory):
    """Folders of the demo's caller. One angry call is really calm, and one calm call angry."""
    folder = tmp_path_factory.mktemp("calls")
    calm = np.tile(speech[: 10 * RATE], 3)
    contents = {
        "angry": [speech, speech[160:], speech[320:], calm],
        "calm": [calm[160:], speech[480:]],
    }
    for label, recordings in contents.items():
        (folder / label).mkdir()
        for number, samples in enumerate(recordings):
            soundfile.write(folder / label / f"{number}.wav", samples, RATE)
    return folder


def as_json(*arguments):
    done = run_here(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_evaluate_gives_what_listen_does_and_names_the_calls_that_it_got_wrong(
    calls, classic, tmp_path
):
    (broken := tmp_path / "broken.wav").write_bytes(b"RIFF")
    copy = shutil.copy(calls / "angry/0.wav", tmp_path)
    angry, calm = sorted((calls / "angry").iterdir()), sorted((calls / "calm").iterdir())
    replace(classic, alert_threshold=99).save(deaf := tmp_path / "deaf.joblib")
    command = "evaluate", "--angry", *angry, broken, copy, "--calm", calls / "calm"
    scores = as_json(*command, "--model", "classic", "--model", deaf)
    hours = sum(soundfile.info(path).duration for path in calm) / 3600
    alerts_s = [of_type(analyse(classic, path), "alert")[0]["at"] for path in angry[:3]]
    assert (scores["caught"], scores["time_to_alert"]) == (0.75, np.median(alerts_s))
    assert (scores["calm_hours"], scores["false_alerts_per_hour"]) == pytest.approx(
        (hours, 1 / hours)
    )
    assert (scores["missed"], scores["falsely_alerted"]) == ([str(angry[3])], [str(calm[1])])
    assert [each["caught"] for each in scores["models"]] == [0.75, 0]

    (rules := tmp_path / "rules.toml").write_text('[rules.a]\ntags.queue = "x"\nsensitivity = 0.25')
    ruled = *command, "--model", "classic", "--rules", rules
    assert as_json(*ruled, "--tag", "queue=x")["caught"] == 0
    assert "--tag" in refusal(*ruled, run=run_here)
    done = run_here(*command, "--model", "classic")
    assert ("75% (30% to 95%)" in done.stdout, f"skipped {broken}" in done.stderr) == (True, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate --angry angry --calm angry/0.wav", "among the calm calls and the angry"),
        ("evaluate --angry missing", "there is no missing"),
        ("evaluate --calm calm --folds 3", "--folds is for labelled clips"),
        ("evaluate angry --rules r.toml", "--rules needs --angry"),
        ("tune --angry angry -o r.toml", "both --angry and --calm"),
        ("tune --angry angry --calm calm --budget 0 -o r.toml", "--budget"),
        ("tune --angry angry --calm calm -o calm/0.wav", "calm/0.wav"),
        ("tune --angry angry --calm calm --rule billing -o r.toml", "there is no rule billing"),
        ("train --angry angry -o m.joblib", "--angry needs --from"),
        ("train --from classic -o m.joblib", "name what to learn from"),
        ("train --from classic --calm calm -o calm/0.wav", "also an input"),
        ("train --from classic --calm calm --features is09 -o m.joblib", "does not go with --from"),
    ],
)
def test_a_mistaken_command_says_what_is_wrong(calls, monkeypatch, command, message):
    monkeypatch.chdir(calls)
    assert message in refusal(*command.split(), run=run_here)


def test_silence_counts_for_nothing_and_an_agent_is_never_learnt_from(calls, speech, tmp_path):
    soundfile.write(silent := tmp_path / "silent.wav", np.zeros(60 * RATE), RATE)
    calm = "--model", "classic", "--calm", calls / "calm/0.wav"
    assert (
        as_json("evaluate", *calm, silent)["calm_hours"] == as_json("evaluate", *calm)["calm_hours"]
    )
    soundfile.write(agent := tmp_path / "0-agent.wav", speech[640:], RATE)
    caller = shutil.copy(calls / "calm/0.wav", tmp_path / "0-caller.wav")
    sides = "evaluate", "--model", "classic", "--calm", agent, caller
    assert [
        as_json(*sides, *f)["calm_alerted"] for f in ([], ["--name-pattern", "{call}-{role}"])
    ] == [0.5, 0]
    train = "train", "--from", "classic", "-o", tmp_path / "m.joblib", "--calm", caller, "--angry"
    assert "--roles" in run_here(*train, DEMO).stderr.splitlines()[-1]
    assert "none of the angry calls" in run_here(*train, silent).stderr
    assert not (tmp_path / "m.joblib").exists()


def test_intervals_are_the_textbooks_and_widen_when_alerts_come_together():
    assert rate_per_hour([0, 0], 10) == pytest.approx((0, 0, 0.3689), abs=1e-4)
    assert rate_per_hour([1] * 10, 1) == pytest.approx((10, 4.795, 18.39), abs=0.01)
    assert rate_per_hour([10, 0], 1) == pytest.approx((10, 0.253, 55.72), abs=0.01)
    assert median_of(range(1, 21)) == (10.5, 6, 15)


@pytest.mark.parametrize(
    ("hours", "n_false", "n_caught", "chosen"),
    [
        (1, [0, 0, 0, 0], [1, 2, 3, 4], 1),  # too little audio to lower the threshold
        (100, [0, 0, 1, 9], [1, 2, 3, 4], 1.5),
        (100, [0, 0, 0, 0], [1, 2, 2, 2], 1),  # nothing to gain
        (100, [0, 0, 9, 0], [1, 2, 3, 4], 1),  # a lucky point beyond one that fails
        (1, [0, 1, 1, 1], [1, 2, 3, 4], 0.5),  # over the budget as it is
        (1, [0, 1, 1, 1], [0, 2, 3, 4], 1),  # but a stricter one would catch nothing
    ],
)
def test_the_choice_for_a_budget(hours, n_false, n_caught, chosen):
    points = [
        Point(sensitivity, rate_per_hour([1] * false, hours), Estimate(caught / 4, 0, 1))
        for sensitivity, false, caught in zip((0.5, 1, 1.5, 2), n_false, n_caught, strict=True)
    ]
    assert choose(points, 0.1, present=1).sensitivity == chosen


def test_tunes_curve_is_what_listen_then_does(calls, tmp_path):
    rules = tmp_path / "rules.toml"
    command = "tune", "--angry", calls / "angry", "--model", "classic", "-o", rules
    quiet = run_here(*command, "--calm", calls / "calm/0.wav").stdout
    assert ("needs 36.9 hours" in quiet, "sensitivity = 1.0" in rules.read_text()) == (True, True)
    rules.rename(real := tmp_path / "real.toml")
    rules.symlink_to(real)
    real.chmod(0o640)
    tuned = as_json(*command, "--calm", calls / "calm")  # one of which is as angry as the others
    assert (tuned["caught"] > 0, tuned["is_within_budget"]) == (True, False)
    written = tomllib.loads(real.read_text())["rules"]["default"]["sensitivity"]
    assert (written, real.stat().st_mode & 0o777) == (tuned["sensitivity"], 0o640)
    assert written < 1
    for point in tuned["curve"][3:11:2]:
        rules.write_text(f"[rules.a]\nsensitivity = {point['sensitivity']}")
        alerts = of_type(listen(calls / "angry", "--rules", rules), "alert")
        assert len({alert["stream"] for alert in alerts}) / 4 == point["caught"]


def judge(db, verdict_of):
    query = "SELECT cases.id, name FROM cases JOIN calls ON calls.id = call WHERE verdict IS NULL"
    for case, name in db.execute(query).fetchall():
        if verdict := verdict_of(name):
            cases.act(db, case, 0, OPERATOR, verdict, "")


def test_verdicts_on_alerts_make_it_stricter_and_claim_nothing_of_misses(tmp_path):
    def call(name, n, peak=None, **end):
        events = call_events(
            f"{name}{n}", "A!A" if peak else "=", now + timedelta(seconds=n), end=end
        )
        events[-2]["score"], events[-1]["duration"] = peak or 0, 360
        return events

    now, events, store = datetime.now(UTC), [], tmp_path / "db"
    for n in range(10):
        events += call("right", n, 1.5 if n < 8 else 1.05) + call("wrong", n, 1.15)
    for n in range(20):
        events += call("unjudged", n, 1.15)
    for n in range(60):
        events += call("quiet", n, review={"kind": "sample", "at": 4, "score": 0})
    database.prepare(store, create=True)
    command = "tune", "--store", store, "--model", "classic", "-o", tmp_path / "rules.toml"
    with database.connect(store) as db:
        index(db, events)
        assert "give some in Review" in refusal(*command, run=run_here)
        judge(db, lambda name: {"r": "right", "w": "wrong"}.get(name[0]))
        tuned = as_json(*command, "--budget", 0.5)
        assert (tuned["sensitivity"], tuned["right_alerts_kept"], tuned["caught"]) == (
            0.833,
            0.8,
            None,
        )
        assert tuned["curve"][-1]["false_alerts_per_hour"] == pytest.approx(20 / 10)
        assert "say nothing of the calls that were missed" in run_here(*command).stdout
        judge(db, lambda name: name[0] == "q" and ("wrong" if int(name[5:]) < 20 else "right"))
    assert as_json(*command, "--budget", 99)["sensitivity"] == 0.833  # it never loosens a rule
    (tmp_path / "rules.toml").unlink()
    generous = as_json(*command, "--budget", 99)
    assert (generous["sensitivity"], generous["caught"]) == (1, pytest.approx(20 / (20 + 20)))


def adapted_to_nemo(data, folder, turn):
    """The default model, adapted on whole calls of half of the speakers, a tenth mislabelled."""
    own, unseen = halves(data("nemo").parent, "nemo", turn)
    done = run(*write_site(folder, own, 0, 20, 0.1))
    assert done.returncode == 0, done.stderr
    return folder, load_model(folder / "site.joblib"), unseen, done.stdout


@pytest.fixture(scope="module")
def site(data, default, tmp_path_factory):
    return adapted_to_nemo(data, tmp_path_factory.mktemp("site"), 0)


def test_an_adapted_model_catches_more_of_new_callers_and_keeps_what_it_knew(
    site, default, data, tmp_path
):
    """Each speaker is tested once. Either half alone has too few for a figure to mean much."""
    folder, model, _, said = site
    gains = [
        alerted(adapted, unseen, "anger", 24) - alerted(default, unseen, "anger", 24)
        for _, adapted, unseen, _ in (site, adapted_to_nemo(data, tmp_path, 1))
    ]
    assert min(gains) > 0
    assert np.mean(gains) >= 15
    assert "site.joblib is better than default" in said
    assert f"sounded angry. Check the label of each:\n  {folder / 'calm'}" in said
    assert (model.speech_check is not None, model.provenance.method) == (True, "ward")
    for path in call_files(data("calls").parent)[:3]:
        before, after = (of_type(analyse(each, path), "utterance") for each in (default, model))
        assert (
            np.mean([a["emotion"] == b["emotion"] for a, b in zip(before, after, strict=True)])
            > 0.9
        )
        assert max(utterance["score"] for utterance in after) < 1
    warned = run_here(
        "evaluate", "--angry", folder / "angry/0.wav", "--model", folder / "site.joblib"
    )
    assert "was trained on 1 recording" in warned.stderr


def test_a_model_is_adapted_again_from_the_consoles_verdicts(site, tmp_path):
    folder, *_ = site
    log, clips, store, again = (tmp_path / name for name in ("log", "clips", "db", "again.joblib"))
    some = [folder / label / f"{n}.wav" for label in ("angry", "calm") for n in range(4, 12)]
    flags = "--log", log, "--clips", clips, "--review-sample", 100, "--web", ":0", "--store", store
    assert run("listen", *some, "--model", folder / "site.joblib", *flags).returncode == 0
    with database.connect(store) as db:
        alerts = {name for (name,) in db.execute("SELECT name FROM calls WHERE n_alerts")}
        judge(db, lambda name: "right" if (name in alerts) == ("/angry/" in name) else "wrong")
        labels = {clip.call: clip.is_angry for clip in verdicts.judged_clips(db)}
    assert labels == {str(path): path.parent.name == "angry" for path in some}
    tree = "--method", "ga", "--ga", "population=6,generations=2"
    done = run_here("train", "--from", folder / "site.joblib", "--store", store, *tree, "-o", again)
    assert done.returncode == 0, done.stderr
    shown = run_here("inspect", again).stdout
    assert ("adapted       2 times" in shown, "method        ga" in shown) == (True, True)
    scores = as_json("evaluate", "--store", store, "--model", again)
    assert (scores["n_angry"], scores["false_alerts_per_hour"]) == (8, None)
    assert scores["caught"] > scores["calm_alerted"]


def test_labels_that_say_nothing_are_said_to_give_no_better_a_model(data, default, tmp_path):
    own, _ = halves(data("emovo").parent, "emovo", 0)
    write_site(tmp_path, own, 0, 0, 0)
    calm = sorted((tmp_path / "calm").iterdir())
    command = "train", "--from", "default", "--angry", *calm[:10], "--calm", *calm[10:25]
    assert "is no better than default" in run_here(*command, "-o", tmp_path / "m.joblib").stdout


def test_a_model_of_the_first_release_says_why_it_cannot_be_adapted(calls, tmp_path):
    old = ROOT / "tests/model/format-1.joblib"
    command = "train", "--from", old, "--calm", calls / "calm", "-o", tmp_path / "m.joblib"
    assert "train it again" in refusal(*command, run=run_here)


def test_a_model_of_ones_own_is_adapted_on_clips_that_name_no_speaker(corpus, tmp_path):
    own, site = tmp_path / "own.joblib", tmp_path / "site.joblib"
    run_here("train", corpus / "list.csv", "--features", "mfcc14", "--augment", 0, "-o", own)
    rows = [row.rpartition(",")[0] for row in (corpus / "list.csv").read_text().splitlines()[1:]]
    (tmp_path / "site.csv").write_text("path,emotion\n" + "".join(f"{corpus}/{r}\n" for r in rows))
    done = run_here("train", tmp_path / "site.csv", "--from", own, "-o", site)
    assert done.returncode == 0, done.stderr
    assert as_json("evaluate", corpus / "list.csv", "--model", site)["uar"] > 0.9
