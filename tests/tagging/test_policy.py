import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.tagging.policy import TagPolicy, parse_globs, within_limits
from streamemo.tags import LONGEST_KEY, LONGEST_VALUE, MOST_TAGS, name_parts

SECRET_NAMES = """token Token authToken X-Auth-Token api_key apiKey APIKEY key password SIP_PASSWD
secret sig Authorization cookie PIN accountPin pin2 cvv cardNumber signature CVV2 PINCODE accountpin
cc_number SIPAUTH psk"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_a_name_can_give_a_secret_away(name):
    assert TagPolicy().select({name: "x", "queue": "q"}) == {"queue": "q"}


@pytest.mark.parametrize(
    "value",
    [
        "Bearer abcdefgh123",
        "eyJhbGciOi.eyJzdWIi.c2ln",
        "https://user:pw@host/",
        "wss://host/?a=1&token=abc",
        '{"password": "x"}',
        "for:the-monitors-own",
    ],
)
def test_so_can_a_value(value):
    assert TagPolicy(keep=["note"], secrets=["the-monitors-own"]).select({"note": value}) == {}


def test_ordinary_words_are_not_taken_for_secrets():
    tags = dict.fromkeys(
        [
            "author",
            "shipping",
            "keyword",
            "company",
            "design",
            "secretary",
            "key_account",
            "नाम",
            "नीम",
        ],
        "basic plan",
    )
    assert TagPolicy().select(tags) == tags


def test_the_user_chooses_but_a_glob_never_keeps_a_secret():
    given = {"Agent Name": " A\n B\0", "agent-id": "1", "from": "2", "issue_key": "3", "token": "4"}
    assert TagPolicy(parse_globs(["Agent*", "Issue Key"]), ["*_id"]).select(given) == {
        "agent_name": "A B",
        "issue_key": "3",
    }
    assert list(TagPolicy(["*"], ["agent*"]).select(given)) == ["from"]


@given(st.dictionaries(st.text(max_size=99), st.text(max_size=300), max_size=50))
def test_any_parameters_give_tags_within_the_limits(parameters):
    flood = {f"k{n}": "v" * 999 for n in range(40)}
    tags = within_limits(TagPolicy().select(parameters | flood | {"agent": "7"}), ["agent"])
    assert (len(tags), tags["agent"]) == (MOST_TAGS, "7")
    assert all(len(k) <= LONGEST_KEY and len(v) <= LONGEST_VALUE for k, v in tags.items())


def test_a_calls_name_gives_a_number_once():
    tags = {"agent": "2042", "customer": "555", "from": "555", "to": "2042"}
    assert name_parts(tags, "id") == ["2042", "555"]
