"""What is done to a transcript before any cue is sought in it, or any of it is kept."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.words.masking import mask_numbers
from streamemo.words.sentences import believable, split, timed

DIGITS = "zero one two three four five six seven eight nine".split()


@pytest.mark.parametrize(
    ("language", "said", "kept"),
    [
        ("en", "It is 4111 1111-1111.1111, thanks", "It is ###, thanks"),
        ("en", "Four, one, double one, oh nine is the pin", "### is the pin"),
        ("en", "forty-two eighteen and then uh 7 please", "### please"),
        ("en", "My reference is AB12345C.", "My reference is AB###C."),
        ("en", "The code is 123 I think", "The code is ### I think"),
        ("en", "Seven.", "###."),
        ("en", "45 followed by 32 okay, oh oh oh one", "### followed by ### okay, ###"),
        ("en", "I waited for 30 minutes today.", None),
        ("en", "Not that one.", None),
        ("de", "zwo zwo vier zwo", "###"),
        ("bn", "চার এক এক", "###"),
        ("en", "Oh, someone phoned tonight about the tenant.", None),
        ("es", "Es cuatro uno treinta y dos, y una factura", "Es ### factura"),
        ("es", "Tengo una factura y el recibo", None),
        ("fr", "zéro six, quatre-vingt-douze", "###"),
        ("de", "Die Nummer ist dreihundertzwölf einundvierzig.", "Die Nummer ist ###."),
        ("zh", "卡号是四一一二", "卡号是###"),
        ("ar", "الرقم ٤١١٢", "الرقم ###"),
    ],
)
def test_numbers_are_masked_in_figures_and_in_words(language, said, kept):
    assert mask_numbers(said, language) == (kept or said)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([*DIGITS, *map(str.title, DIGITS), *"0123456789", "41", "1111"]),
            st.sampled_from([" ", ", ", "-", ". ", " and ", " uh, ", "... ", " dash "]),
        ),
        min_size=3,
    )
)
def test_no_digit_of_a_dictated_number_survives(spoken):
    text = "My card is " + "".join(digit + pause for digit, pause in spoken[:-1]) + spoken[-1][0]
    kept = " ".join(map(mask_numbers, split(text)))
    assert not re.search("|".join([*DIGITS, r"\d"]), kept, re.IGNORECASE)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("I want a manager. I want a manager.", "I want a manager. I want a manager."),
        ("My name is " + "S-U-E, " * 19 + "S-U", "My name is …"),
        ("Hello. " + "I will cancel it. " * 5 + "I will cancel", "Hello. …"),
        ("Get me the boss! " * 4, ("Get me the boss! " * 4).strip()),
        ("No, " * 30 + "get me the boss", "… get me the boss"),
        ("[angry music] ♪ I hate you ♪ (shouting)", ""),
        (" ".join(f"word{n}" for n in range(60)), ""),
    ],
)
def test_what_whisper_invents_is_dropped(text, kept):
    assert believable(text, speech_s=4) == kept


def test_sentences_end_at_the_pauses_near_them():
    texts = split("Good morning, Mr. J. Smith here. My bill is wrong! Why?")
    sentences = timed(texts, [(1.0, 3.2), (6.0, 7.0), (9.0, 9.6)])
    assert [(s.start, s.end) for s in sentences] == [(1.0, 3.2), (6.0, 7.0), (9.0, 9.6)]


@given(st.text("ab1 .?\n…", max_size=60), st.lists(st.integers(210, 4000), min_size=2, max_size=9))
def test_sentences_are_in_order_and_within_their_speech(text, steps_ms):
    times = [sum(steps_ms[: n + 1]) / 1000 for n in range(len(steps_ms))]
    spans = list(zip(times[::2], times[1::2], strict=False))
    borders = [t for s in timed(split(text), spans) for t in (s.start, s.end)]
    assert borders == sorted(borders)
    assert all(any(start <= t <= end for start, end in spans) for t in borders)
