import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo import AlertRule
from streamemo.events import EMOTIONS
from streamemo.rules.editing import with_sensitivity
from streamemo.rules.parsing import RulesError, parse_rules
from streamemo.rules.rules_file import RulesFile

CLEAN = """# Our rules
[rules.default]
sensitivity = 1.2

[rules.billing]
tags = { queue = ["billing", "Zahlungsrückstand"] }
severity = "high"

[rules.vip]
tags = { queue = "billing", tier = 1 }
emotions = [
    "anger",
    "fear",
]
webhook = "https://example.com/s3cret"
webhook_format = "teams"
"""


def test_the_rule_that_asks_for_the_most_tags_applies():
    book = parse_rules(CLEAN, EMOTIONS)
    calls = {}, {"queue": "Billing"}, {"queue": "billing", "tier": "1"}, {"tier": "1"}
    assert [book.choose(tags).name for tags in calls] == ["default", "billing", "vip", "default"]
    assert book.find("vip").alert.seconds == AlertRule("anger,fear")
    assert parse_rules('[rules.a]\ntags = {a = "b"}', EMOTIONS).choose({}).name is None


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("rules.", "Rules.").replace("severity", "Severity").encode(),
        CLEAN.replace('"high"', '" High"').replace("webhook_f", "webhook-f").encode(),
        CLEAN.replace('"anger"', '"Angry"').replace("queue", "Queue").encode(),
    ],
)
def test_a_file_as_people_save_it_is_read_as_a_clean_one(tmp_path, saved):
    (tmp_path / "rules.toml").write_bytes(saved)
    assert RulesFile(tmp_path / "rules.toml", EMOTIONS).book == parse_rules(CLEAN, EMOTIONS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sensitivity", "sensitivty", "line 3: .* use sensitivity"),
        ("1.2", "1,2", "line 3: it is not TOML"),
        ("1.2", '"1.2"', "line 3: sensitivity: it takes a number"),
        ("1.2", "nan", "line 3: sensitivity"),
        ("1.2", "true", "line 3: sensitivity"),
        ('"high"', "“high”", "line 7: .* straight quotes"),
        ('"high"', '"urgent"', "line 7: severity: it takes one of low"),
        ('"fear"', '"rage"', "line 11: emotions: the model has no rage"),
        ("https://example", "example", "line 15: webhook: a webhook takes"),
        ('webhook = "https://example.com/s3cret"', "", "line 16: webhook_format needs a webhook"),
        ('tags = { queue = ["billing", "Zahlungsrückstand"] }', "", "line 5: billing has the same"),
        ('{ queue = "billing", tier = 1 }', '"queue=billing"', "line 10: tags: it takes a table"),
        ('webhook_format = "teams"', 'webhook_secret = "whsec_"', "line 16: .* a key in base64"),
        ("tier = 1", "tier = []", "line 10: tags: it takes text"),
        ("[rules.billing]", "[billing]", "line 5: each rule must begin"),
        ("[rules.default]", "[rules]", "line 3: each rule must begin"),
        (CLEAN, "", "it has no rules"),
    ],
)
def test_a_mistake_is_named_by_its_line_and_shows_no_secret(old, new, message):
    with pytest.raises(RulesError, match=f"^{message}") as raised:
        parse_rules(CLEAN.replace(old, new), EMOTIONS)
    assert "s3cret" not in str(raised.value)


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text('[]{}=",.\n a1#', max_size=4))
def test_any_slip_gives_rules_or_a_clear_error(at, n_cut, typed):
    try:
        assert parse_rules(CLEAN[:at] + typed + CLEAN[at + n_cut :], EMOTIONS).rules
    except RulesError as error:
        assert str(error).startswith(("line ", "it has no rules"))  # noqa: PT017


@pytest.mark.parametrize("name", ["default", "billing", "vip"])
def test_setting_a_sensitivity_leaves_the_rest_as_it_was_typed(name):
    text = CLEAN.replace("1.2", "1.2 # agreed")
    edited = with_sensitivity(text, name, 0.7, EMOTIONS)
    assert parse_rules(edited, EMOTIONS).find(name).alert.sensitivity == 0.7
    is_there = name == "default"
    (line,) = set(edited.splitlines()) - set(text.splitlines())
    assert line == "sensitivity = 0.7" + " # agreed" * is_there
    assert len(set(text.splitlines()) - set(edited.splitlines())) == is_there


@pytest.mark.parametrize(
    "text",
    [
        'rules = { b = { tags = {queue = "b"} } }',
        'rules.b.severity = "low"\nrules.b.tags.queue = "b"',
        "rules = { default.sensitivity = 1.1 }",
        '[Rules.b]\ntags.queue = "b"\n[rules.default]',
    ],
)
def test_an_unusual_layout_is_edited_rightly_or_not_at_all(text):
    try:
        book = parse_rules(with_sensitivity(text, "default", 0.7, EMOTIONS), EMOTIONS)
    except RulesError as error:
        assert "give it a line [rules.default]" in str(error)  # noqa: PT017
    else:
        assert (book.choose({}).sensitivity, book.find("b")) == (
            0.7,
            parse_rules(text, EMOTIONS).find("b"),
        )


CUES = """[Cues."Money Back"]
Examples = "I want a refund"
look-alikes = ["The refund came"]
weight = 0.25

[rules.legal]
tags = { queue = "claims" }
alert_on = ["Legal, money back"]
"""


def test_kinds_of_cue_are_for_every_call_and_a_rule_may_alert_on_them():
    book = parse_rules(CUES, EMOTIONS)
    assert book.examples == {"money_back": (("I want a refund",), ("The refund came",))}
    assert book.choose({}).cue_weights == {"money_back": 0.25}
    assert book.choose({"queue": "claims"}).cue_weights == {"money_back": 1, "legal": 1}
    assert (
        parse_rules(with_sensitivity(CUES, "new", 2, EMOTIONS), EMOTIONS).examples == book.examples
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Examples", "example", "line 2: .* use examples"),
        ('Examples = "I want a refund"', "", "line 1: Money Back needs examples"),
        ("I want a refund", "?", "line 2: examples: each phrase needs a word"),
        ("0.25", "2", "line 4: weight: it takes a number from 0 to 1"),
        ("Legal,", "lawyer,", "line 8: alert_on: there is no cue 'lawyer'"),
    ],
)
def test_a_mistake_in_a_cue_is_named_by_its_line(old, new, message):
    with pytest.raises(RulesError, match=message):
        parse_rules(CUES.replace(old, new), EMOTIONS)
