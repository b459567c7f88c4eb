"""Finding cues in text. The sentences here are model-written, and none was trained on."""

import numpy as np
import pytest

import streamemo
from models.rebuild_cues import HERE, is_held_out, read_corpus, read_sentences
from streamemo import CueFinder, Phrases
from streamemo.words.cue_classifier import plain_words
from tests.helpers import RATE, ROOT, as_dicts, of_type

SENTENCES = ROOT / "benchmarks/sentences"


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("Who is in charge there?", {"manager"}),
        ("Cancel my account and get me your manager", {"cancel", "manager"}),
        ("YOU WILL BE HEARING FROM MY SOLICITORS", {"legal"}),
        ("Hello. The parcel came on Monday. You are a useless idiot.", {"abuse"}),
        ("honestly i am absolutely livid about it", {"angry"}),
        ("I am the office manager", set()),
        ("Cancel Tuesday's appointment", set()),
        ("I'm not angry", set()),
        ("That is spelt S-U-E, Y, O, U.", set()),
        (" \n?! \ud800", set()),
    ],
)
def test_meaning_decides(finder, text, kinds):
    assert set(finder.find(text)) == kinds


def test_unseen_wording_is_heard_and_look_alikes_are_not(finder):
    found = [
        (kinds, set(finder.find(text))) for text, kinds in read_sentences(SENTENCES / "en.tsv")
    ]
    assert np.mean([kinds <= cues for kinds, cues in found if kinds]) >= 0.85
    assert np.mean([bool(cues) for kinds, cues in found if not kinds]) <= 0.1


def test_no_test_sentence_was_trained_on():
    def texts(paths):
        return {tuple(plain_words(text)) for path in paths for text, _ in read_sentences(path)}

    tested = texts(set(SENTENCES.glob("*.tsv")) - {SENTENCES / "own-kinds.tsv"})
    assert len(tested) > 900
    assert texts(HERE.glob("sentences/*.tsv")) & tested == set()


def test_ordinary_questions_to_a_bank_are_not_cued(finder, data):
    rows = read_corpus(data("text").parent, "banking77")[::30]
    texts = [row["text"] for row in rows if row["intent"] != "terminate_account"]
    assert np.mean([bool(finder.find(t)) for t in texts if is_held_out("banking77", t)]) <= 0.01


def test_users_add_kinds_in_their_own_language_and_rule_out_look_alikes(finder):
    refund = ["Chcę zwrotu pieniędzy", "Oddajcie mi moje pieniądze", "Żądam zwrotu całej kwoty"]
    sue = "I spoke to Sue in your billing team"
    own = CueFinder({"refund": refund, "rival": "Zenfone", "legal": Phrases(look_alikes=(sue,))})
    assert "refund" in own.find("Proszę mi natychmiast zwrócić pieniądze")
    assert own.find("Dzień dobry, dzwonię w sprawie adresu") == ()
    assert "rival" in own.find("My neighbour pays less with zenfone, you know.")
    assert own.find(sue) == ()
    assert own.find("I will sue your company") == ("legal",)


def test_a_bot_hands_its_text_to_a_monitor(finder, classic):
    monitor = streamemo.Monitor(classic, RATE)
    events = monitor.feed_text("I want to close my account. My number is 123456.", at_s=5)
    events += monitor.feed_text("Yes, close the account, please.", at_s=20)
    assert [(event.kind, event.score) for event in events] == [("cancel", 0.5)] * 2
    events = as_dicts(monitor.feed_text("Let me talk to your boss.", at_s=65) + monitor.close())
    (alert,) = of_type(events, "alert")
    assert (alert["at"], alert["evidence"], alert["cues"]) == (65, ["words"], ["cancel", "manager"])
    assert of_type(events, "stream_end")[0]["alerts"] == 1
    assert "boss" not in str(events)


@pytest.mark.parametrize(
    "arguments", [(b"hello",), ("hello", -1), ("hello", np.nan), ("a " * 20_000,)]
)
def test_bad_text_is_refused(finder, classic, arguments):
    with pytest.raises(streamemo.StreamemoError):
        streamemo.Monitor(classic, RATE).feed_text(*arguments)
