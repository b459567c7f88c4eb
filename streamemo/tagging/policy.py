"""Choose which of a call's parameters are kept as tags. Secrets never are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from streamemo.tags import LONGEST_KEY, LONGEST_VALUE, MOST_TAGS, Tags, tag_key, tag_value

_SECRET_PARTS = re.compile(
    "token|secret(?!ar)|passw|pword|pincode|cc_?n(o|um)|(account|card|user|sip)(pin|auth)|"
    "passphrase|passcode|credential|signature|cookie|authori[sz]ation|bearer"
    "|(api|access|private|auth)_?key|(^|_)keys?(_\\d+)?$|card_?n(o|um)|credit_?card|security_?code"
)
_SECRET_WORDS = set(
    "auth oauth pass pw pwd psk sig hmac jwt pin otp cvv cvc pan ssn dtmf digits".split()
)
_SECRET_VALUE = re.compile(
    r"""^(bearer\ \S{8,}|basic\ [\w+/=]{16,})$  # as in an HTTP header
    | \beyJ[\w-]+\.[\w-]+\.  # a JSON Web Token
    | ://[^/\s@:]*:[^/\s@]+@  # an address with a password""",
    re.I | re.X,
)
_INNER_NAME = re.compile(r"""(?<![\w-])([\w-]++)(?:=|["']:)""")  # in a query, or in JSON
SHORTEST_SOUGHT = 8  # a shorter secret would be found by chance within other values


@dataclass(frozen=True)
class TagPolicy:
    """`keep` and `drop` are globs of keys. `secrets` are the monitor's own."""

    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    secrets: Sequence[str] = ()

    def select(self, parameters: Tags) -> dict[str, str]:
        tags = {}
        for name, text in parameters.items():
            key, value = tag_key(name[: 4 * LONGEST_KEY]), tag_value(text[: 4 * LONGEST_VALUE])
            if key and value and self._is_wanted(key) and not self.is_secret(name, value):
                tags[key] = value
        return tags

    def is_secret(self, name: str, value: str) -> bool:
        """A key that only looks like a secret's can be kept by naming it in full."""
        if any(s == value or (len(s) >= SHORTEST_SOUGHT and s in value) for s in self.secrets):
            return True
        if _SECRET_VALUE.search(value) or any(map(_names_secret, _INNER_NAME.findall(value))):
            return True
        return _names_secret(name[: 4 * LONGEST_KEY]) and tag_key(name) not in self.keep

    def _is_wanted(self, key: str) -> bool:
        is_kept = not self.keep or any(fnmatchcase(key, glob) for glob in self.keep)
        return is_kept and not any(fnmatchcase(key, glob) for glob in self.drop)


def parse_globs(texts: Sequence[str]) -> list[str]:
    """Spelt as keys are."""
    return [re.sub(r"[\s.-]+", "_", text.lower()) for text in texts]


def within_limits(tags: Tags, first: Sequence[str]) -> dict[str, str]:
    """If there are too many, those in `first` stay."""
    keys = sorted((key for key in tags if len(key) <= LONGEST_KEY), key=lambda k: k not in first)
    kept = set(keys[:MOST_TAGS])
    return {key: _shortened(value) for key, value in tags.items() if key in kept}


def _shortened(value: str) -> str:
    return value if len(value) <= LONGEST_VALUE else value[: LONGEST_VALUE - 1] + "…"


@lru_cache(maxsize=1024)
def _names_secret(name: str) -> bool:
    key = tag_key(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", name))
    return bool(_SECRET_PARTS.search(key) or _SECRET_WORDS & set(key.split("_")))
