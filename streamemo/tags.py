"""A call's tags: free-form text from outside, such as its agent, queue and customer."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streamemo.errors import StreamemoError
from streamemo.text import encodable

Tags = Mapping[str, str]

MOST_TAGS, LONGEST_KEY, LONGEST_VALUE = 32, 64, 256
PEOPLE = ("agent", "customer", "from")  # these tell one call from another
USUAL_KEYS = ("agent", "queue", "customer", "team", "from", "to")
MOST_IN_NAME = 3


def tag_key(name: str) -> str:
    """`Agent Name` and `agent-name` are both `agent_name`."""
    letters = (char if unicodedata.category(char)[0] in "LMN" else " " for char in name.lower())
    return "_".join("".join(letters).split())


def tag_value(text: str) -> str:
    return " ".join(encodable(text).replace("\0", " ").split())  # some exports pad with NUL


def parse_tag(text: str, option: str = "--tag") -> tuple[str, str]:
    """From `KEY=VALUE`, as it is typed after that option."""
    name, _, rest = text.partition("=")
    key, value = tag_key(name), tag_value(rest)
    if not (key and value):
        raise StreamemoError(f"{option} takes KEY=VALUE, as in queue=billing, not {text!r}")
    if len(key) > LONGEST_KEY or len(value) > LONGEST_VALUE:
        raise StreamemoError(
            f"a tag's key may have {LONGEST_KEY} characters, and its value {LONGEST_VALUE}"
        )
    return key, value


def as_logged(text: str) -> str:
    """Without the `'` that a CSV report puts before what a spreadsheet would take for a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def in_usual_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=lambda k: (USUAL_KEYS.index(k) if k in USUAL_KEYS else MOST_TAGS, k))


def describe_tags(tags: Tags, most: int = MOST_TAGS, skip: int = 0) -> str:
    """`agent 1042, queue billing`."""
    return ", ".join(f"{key} {tags[key]}" for key in in_usual_order(tags)[skip:most])


def name_parts(tags: Tags, call_id: str) -> list[str]:
    """Such as 1042, billing and C-77. Its id comes first unless the tags name somebody."""
    keys = in_usual_order(tags)[:MOST_IN_NAME]
    people = [tags[key] for key in ("agent", "customer") if key in tags]
    values = [tags[key] for key in keys if key not in ("from", "to") or tags[key] not in people]
    return values if names_somebody(tags) else [call_id, *values]


def names_somebody(tags: Tags) -> bool:
    return any(key in tags for key in PEOPLE)


@dataclass(frozen=True)
class TagFilter:
    """Tags match if they have, for every key, one of its values. Letter case does not count."""

    values: Mapping[str, set[str]]

    @staticmethod
    def parse(texts: Iterable[str], option: str = "--tag") -> TagFilter:
        values: dict[str, set[str]] = {}
        for key, value in (parse_tag(text, option) for text in texts):
            values.setdefault(key, set()).add(as_logged(value).casefold())
        return TagFilter(values)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __str__(self) -> str:
        return ", ".join(f"{key} {' or '.join(sorted(v))}" for key, v in self.values.items())

    def matches(self, tags: Tags) -> bool:
        return all(tags.get(key, "").casefold() in wanted for key, wanted in self.values.items())
