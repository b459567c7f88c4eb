"""Mask numbers, in figures or in words, since they may be of a card or an account."""

import re
from functools import cache

from unicode_rbnf import RbnfEngine

MASK = "###"
_SPELT = (*range(100), *range(100, 1000, 100), *range(1000, 10_000, 1000))
_LINKS = "and then oh o naught nought double triple dash slash dot point space uh um er"
_CHINESE = "〇零一二三四五六七八九十百千"
_HARMLESS = re.compile(r"(\d{1,2}|[^\W\d]{1,9})\s[^\W\d]")  # as in "two weeks" or "30 minutes"


def mask_numbers(sentence: str, language: str = "en") -> str:
    """Only a small number that stands alone before a word is left. So is "that one"."""

    def masked(run: re.Match[str]) -> str:
        harmless = _HARMLESS.match(sentence, run.start())
        is_pronoun = run[0] == "one" and run.start() > 0
        return run[0] if is_pronoun or (harmless and harmless[1] == run[0]) else MASK

    return _runs(language).sub(masked, sentence)


@cache
def _runs(language: str) -> re.Pattern[str]:
    """Number words are those of the Unicode CLDR. English ones turn up in any language."""
    spellings = {
        spelling.replace("\xad", "").lower()
        for code in {"en", language}.intersection(RbnfEngine.get_supported_languages())
        for engine in [RbnfEngine.for_language(code)]
        for number in _SPELT
        for spelling in engine.format_number(number).text_by_ruleset.values()
    }
    words = {word for spelling in spellings for word in re.split(r"[\s-]+", spelling)}
    links = {word for word in words - spellings if len(word) <= 3}  # as in "treinta y uno"
    number = rf"(?:\d++|[{_CHINESE}]{{2,}}+|(?<!\w)(?:{_any_of(words - links)})++(?!\w))"
    link = rf"(?:[\s,.:/…–-]|\b(?:{_any_of(links | set(_LINKS.split()))})\b)*+"
    return re.compile(f"{number}(?:{link}{number})*+", re.IGNORECASE)


def _any_of(words: set[str]) -> str:
    return "|".join(map(re.escape, sorted(filter(None, words), key=len, reverse=True)))
