"""The numbers of a call's parties, and which of them are the centre's own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from streamemo.errors import SourceError
from streamemo.text import encodable

LONGEST_URI = 500
LAST_DIGITS = 9
# A user may be followed by a password or by parameters.
_URI = re.compile(r"\s*<?(?:(?:sips?|tel):)?([^@:;>]*)[^@>]*(?:@(\[[^\]]*\]|[^:;>?]*))?", re.I)
_RANGE = re.compile(r"\+?(\d+)\.\.\+?(\d+)|\+?(\d{2,})-\+?(\d{2,})", re.ASCII)
_NUMBER = re.compile(r"[\d?*+ ().-]+", re.ASCII)


@dataclass(frozen=True)
class Party:
    user: str  # its number or name
    host: str = ""

    @staticmethod
    def parse(uri: str) -> Party:
        match = _URI.match(uri[:LONGEST_URI])
        assert match
        return Party(encodable(unquote(match[1])).strip(), (match[2] or "").lower())

    @property
    def number(self) -> str:
        """Its user, as it is compared with others."""
        return _plain(self.user)

    @property
    def last_digits(self) -> str:
        """These stay the same when a phone system adds or drops a prefix."""
        return self.number[-LAST_DIGITS:] if self.number.isdecimal() else self.number

    @property
    def is_feature_code(self) -> bool:
        """Such as a supervisor dials to listen in."""
        return self.user.startswith(("*", "#"))


@dataclass(frozen=True)
class AgentNumbers:
    """The value of `--agent-numbers`."""

    globs: tuple[tuple[str, str], ...] = ()  # of a user and a host
    ranges: tuple[tuple[str, str], ...] = ()  # the first and the last, of equal length

    @staticmethod
    def parse(texts: Iterable[str]) -> AgentNumbers:
        globs, ranges = [], []
        for text in texts:
            user, _, host = re.sub(r"^(sips?|tel):", "", text.strip().lower()).partition("@")
            ends = (
                [end for end in match.groups() if end] if (match := _RANGE.fullmatch(user)) else []
            )
            if ends and len(ends[0]) == len(ends[1]) and ends[0] <= ends[1] and not host:
                ranges.append((ends[0], ends[1]))
            elif ".." in user or (ends and len(ends[0]) == len(ends[1])) or not (user or host):
                raise SourceError(
                    f"--agent-numbers cannot use {text!r}: write a number, a pattern such as "
                    "'2???' or '*@pbx.example.com', or a rising range such as 2000-2499"
                )
            else:
                globs.append((_plain(user) or "*", host or "*"))
        return AgentNumbers(tuple(globs), tuple(ranges))

    def __bool__(self) -> bool:
        return bool(self.globs or self.ranges)

    def __contains__(self, party: Party) -> bool:
        number = party.number
        return any(
            fnmatchcase(number, user) and fnmatchcase(party.host, host) for user, host in self.globs
        ) or any(
            number.isdecimal() and len(number) == len(first) and first <= number <= last
            for first, last in self.ranges
        )


def party_tags(**parties: Party | None) -> dict[str, str]:
    """`dialler` becomes `from`, and `dialled` becomes `to`."""
    keys = {"dialler": "from", "dialled": "to"}
    return {
        keys.get(key, key): party.user for key, party in parties.items() if party and party.user
    }


def _plain(user: str) -> str:
    """`+44 (20) 7946-0000` is `442079460000`."""
    return re.sub(r"[+ ().-]", "", user) if _NUMBER.fullmatch(user) else user.lower()
