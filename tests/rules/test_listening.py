import json
import socket
import uuid

import pytest
from standardwebhooks import Webhook

from tests.helpers import (
    RATE,
    dial,
    kinds,
    listen,
    monitor_events,
    of_type,
    refusal,
    run,
    send_audio,
    wait_until,
)

SECRET = "whsec_c2lnbmluZyBrZXkgZm9yIHRlc3Rz"


def test_a_sensitivity_scales_the_score(classic, speech):
    usual, strict = (monitor_events(classic, speech, sensitivity=s) for s in (1, 0.5))
    scores = [[u["score"] for u in of_type(events, "utterance")][:6] for events in (usual, strict)]
    assert scores[1] == pytest.approx([score / 2 for score in scores[0]], abs=0.002)
    assert (max(scores[0]) > 0.5, len(of_type(usual, "alert")), of_type(strict, "alert")) == (
        True,
        1,
        [],
    )


def test_each_queue_has_its_own_rule_and_its_own_signed_webhook(call, hook, tmp_path):
    for queue in ("billing", "sales", "care"):
        (tmp_path / f"{queue}.wav").write_bytes(call.read_bytes())
    (rules := tmp_path / "rules.toml").write_text(f"""
        [rules.sales]
        tags.queue = "sales"
        sensitivity = 0.25
        [rules.billing]
        tags.queue = "billing"
        severity = "critical"
        webhook = "{hook.url}/teams"
        webhook_format = "teams"
        webhook_secret = "{SECRET}"
        [rules.care]
        tags.queue = "care"
        emotions = "neutral"
    """)
    flags = (
        "--name-pattern",
        "{queue}",
        "--tag",
        "note=[x](y) **z**",
        "--webhook",
        f"{hook.url}/all",
    )
    events = listen(tmp_path, "--rules", rules, *flags, "--web-url", "https://example.com")
    alerts = {(a["rule_name"], a.get("severity"), a["emotion"]) for a in of_type(events, "alert")}
    assert alerts == {("billing", "critical", "anger"), ("care", None, "neutral")}
    starts = {s["rule_name"]: s.get("sensitivity") for s in of_type(events, "stream_start")}
    assert starts == {"sales": 0.25, "billing": 1, "care": 1}

    ((_, headers, data),) = [each for each in hook.requests if each[0].endswith("/teams")]
    card = Webhook(SECRET).verify(data, headers)["attachments"][0]["content"]
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    assert "critical severity" in card["body"][0]["inlines"][0]["text"]
    assert card["actions"][0]["url"] == f"https://example.com/alerts/{headers['webhook-id']}"
    others = [json.loads(data)["id"] for path, _, data in hook.requests if path.endswith("/all")]
    assert others == [alert["id"] for alert in of_type(events, "alert")]
    assert SECRET not in json.dumps(events)


@pytest.mark.parametrize("n_workers", [0, 1])
def test_rules_change_in_mid_call_and_a_mistake_changes_nothing(
    listener, speech, tmp_path, n_workers
):
    (rules := tmp_path / "rules.toml").write_text("[rules.strict]\nsensitivity = 0.25")
    (calls := tmp_path / "calls.csv").write_text("call,queue\n")
    flags = "--rules", rules, "--call-list", calls, "--workers", n_workers
    monitor = listener("audiosocket://:0", *flags)
    with dial(monitor.port, 1) as connection:
        send_audio(connection, speech[: round(21.7 * RATE)])
        monitor.wait_for("utterance", 6)
        rules.write_text("[rules.strict]\nsensitivity = 9")
        assert "rules.toml, line 2" in monitor.wait_for("notice", kind="rules_error")[0]["message"]
        calls.write_text(f"call,queue\n{uuid.UUID(int=1)},billing\n")
        rules.write_text('[rules.strict]\nsensitivity = 0.25\n[rules.late]\ntags.queue = "billing"')
        monitor.wait_for("notice", kind="rules_changed")
        assert of_type(monitor.events, "alert") == []
        send_audio(connection, speech[round(21.7 * RATE) :])
    monitor.wait_for("stream_end")
    (alert,) = of_type(monitor.events, "alert")
    assert (alert["rule_name"], alert["start"] < 16) == ("late", True)  # the evidence was kept
    assert [e["rule_name"] for e in monitor.events if "rule_name" in e] == [
        "strict",
        "late",
        "late",
    ]
    assert (
        len(of_type(monitor.events, "stream_start")),
        kinds(monitor.events).count("rules_error"),
    ) == (1, 1)


def test_a_webhook_that_is_down_holds_up_no_other(listener, hook, speech, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(f'[rules.a]\nwebhook = "{hook.url}"')
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monitor = listener("audiosocket://:0", "--rules", rules, "--webhook", down, "--workers", 0)
        for number in (1, 2):
            with dial(monitor.port, number) as connection:
                send_audio(connection, speech)
        wait_until(lambda: len(hook.bodies) == 2)


def test_a_rules_file_is_checked_before_anything_runs(call, hook, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(f'[rules.a]\nwebhook = "{hook.url}"')
    assert "rule a accepted" in run("test-alert", "--rules", rules, "--model", "classic").stdout
    assert hook.bodies[0]["rule_name"] == "a"
    rules.write_text("\n[rules.a]\nloudness = 3")
    assert "line 3" in refusal("listen", call, "--model", "classic", "--rules", rules)
