"""Mask numbers, in figures or in words, since they may be of a card or an account."""

import re
from functools import cache

from unicode_rbnf import RbnfEngine

MASK = "###"
_SPELT = (*range(100), *range(100, 1000, 100), *range(1000, 10_000, 1000))
_DIGITS = "zwo meia"  # other names for two in German, and for six in Portuguese
_LEADS = "oh o naught nought double triple treble"  # these are digits only beside others
_LINKS = "and then dash hyphen slash dot point space uh um er"
_CHINESE = "〇零一幺二两三四五六七八九十百千"
_HARMLESS = re.compile(r"(\d{1,2}|[^\W\d]{1,9})\s[^\W\d]")  # as in "two weeks" or "30 minutes"


def mask_numbers(sentence: str, language: str = "en") -> str:
    """A sentence's only number is left if it is small and comes before a word. So is "that one".

    In a language whose numbers are not known, any word may be one.
    """
    if (pattern := _runs(language)) is None:
        return MASK
    runs = list(pattern.finditer(sentence))
    if len(runs) == 1:
        run, harmless = runs[0], _HARMLESS.match(sentence, runs[0].start())
        if (harmless and harmless[1] == run[0]) or (run[0] == "one" and run.start() > 0):
            return sentence
    return pattern.sub(MASK, sentence)


@cache
def _runs(language: str) -> re.Pattern[str] | None:
    """Number words are those of the Unicode CLDR. English ones turn up in any language."""
    if language not in RbnfEngine.get_supported_languages():
        return None
    spellings = {
        spelling.replace("\xad", "").lower()
        for code in {"en", language}
        for engine in [RbnfEngine.for_language(code)]
        for number in _SPELT
        for spelling in engine.format_number(number).text_by_ruleset.values()
    }
    words = {word for spelling in spellings for word in re.split(r"[\s-]+", spelling)}
    links = {word for word in words - spellings if len(word) <= 3}  # as in "treinta y uno"
    word = _any_of(words - links | set(_DIGITS.split()))
    number = rf"(?:\d++|[{_CHINESE}]{{2,}}+|(?<!\w)(?:{word})++(?!\w))"
    link = rf"(?:[\s,.:/…–-]|\b(?:{_any_of(links | set(f'{_LEADS} {_LINKS}'.split()))})\b)*+"
    lead = rf"(?:\b(?:{_any_of(set(_LEADS.split()))})[\s,-]++){{0,8}}+"
    return re.compile(f"{lead}{number}(?:{link}{number})*+", re.IGNORECASE)


def _any_of(words: set[str]) -> str:
    return "|".join(map(re.escape, sorted(filter(None, words), key=len, reverse=True)))
