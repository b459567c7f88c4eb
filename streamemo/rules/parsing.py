"""Read the text of a rules file. A mistake is named by its line. No I/O."""

import contextlib
import difflib
import tomllib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamemo.errors import StreamemoError
from streamemo.events import ANGER
from streamemo.monitor.alert_rule import AlertRule, NamedRule
from streamemo.rules.rule_book import Rule, RuleBook
from streamemo.sinks.webhook_messages import Webhook, WebhookFormat, signing_key
from streamemo.tags import TagFilter, tag_key

MOST_RULES, LONGEST_NAME = 500, 64
LOWEST_SENSITIVITY, HIGHEST_SENSITIVITY = 0.25, 2.5
SEVERITIES = ("low", "medium", "high", "critical")
SETTINGS = (
    "tags",
    "sensitivity",
    "emotions",
    "severity",
    "webhook",
    "webhook_format",
    "webhook_secret",
)

Path = tuple[str, ...]  # the keys that lead to a value


class RulesError(StreamemoError):
    """Its message begins with a line's number, if any one line is at fault."""


class _Mistake(Exception):
    def __init__(self, path: Path, message: str) -> None:
        self.path, self.message = path, message


def parse_rules(text: str, emotions: Sequence[str]) -> RuleBook:
    """`emotions` are the model's."""
    try:
        return _rule_book(tomllib.loads(text), emotions)
    except tomllib.TOMLDecodeError as error:
        quotes = "; use straight quotes" * any(mark in text for mark in "“”")
        raise RulesError(f"line {error.lineno}: it is not TOML ({error.msg}){quotes}") from None
    except RecursionError:
        raise RulesError("it is nested too deeply") from None
    except _Mistake as mistake:
        line = f"line {_line_of(mistake.path, text)}: " * bool(mistake.path)
        raise RulesError(line + mistake.message) from None


def _rule_book(document: dict[str, Any], emotions: Sequence[str]) -> RuleBook:
    rules: list[Rule] = []
    for key, tables in document.items():
        if key.lower() != "rules" or not isinstance(tables, dict):
            raise _Mistake((key,), "each rule must begin with a line such as [rules.billing]")
        for name, table in tables.items():
            rule = _rule((key, name), table, emotions)
            if twin := next((other for other in rules if other.tags == rule.tags), None):
                message = f"{name} has the same tags as {twin.alert.name}, so it would never apply"
                raise _Mistake((key, name), message)
            rules.append(rule)
            if len(rules) > MOST_RULES:
                raise _Mistake((key, name), f"there may be {MOST_RULES} rules")
    if not rules:
        raise _Mistake((), "it has no rules; begin one with a line such as [rules.default]")
    return RuleBook(tuple(rules))


def _rule(path: Path, table: Any, model_emotions: Sequence[str]) -> Rule:
    name = path[-1]
    if not (isinstance(table, dict) and 0 < len(name) <= LONGEST_NAME):
        raise _Mistake(path, "each rule must begin with a line such as [rules.billing]")
    typed: dict[str, str] = {}
    for key in table:
        if (setting := tag_key(key)) not in SETTINGS:
            alike = difflib.get_close_matches(setting, SETTINGS, 1)
            fix = alike[0] if alike else ", ".join(SETTINGS)
            raise _Mistake((*path, key), f"a rule has no setting {key!r}: use {fix}")
        if typed.setdefault(setting, key) != key:
            raise _Mistake((*path, key), f"{setting} is set twice")

    def read[T](setting: str, convert: Callable[[Any], T], default: T) -> T:
        try:
            return convert(table[typed[setting]]) if setting in typed else default
        except StreamemoError as error:
            raise _Mistake((*path, typed[setting]), f"{setting}: {error}") from None

    kind = WebhookFormat(read("webhook_format", _one_of(list(WebhookFormat)), "slack"))
    secret = read("webhook_secret", _secret, None)
    for setting in [s for s in typed if s.startswith("webhook_") and "webhook" not in typed]:
        raise _Mistake((*path, typed[setting]), f"{setting} needs a webhook in the same rule")
    alert = NamedRule(
        name,
        read("sensitivity", _sensitivity, 1.0),
        read("emotions", lambda value: _seconds_rule(value, model_emotions), None),
        read("severity", _one_of(SEVERITIES), None),
    )
    webhook = read("webhook", lambda url: Webhook(_text(url), kind, secret, name), None)
    return Rule(read("tags", _tags, TagFilter({})), alert, webhook)


def _text(value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise StreamemoError("it takes text, in double quotes")
    return value.strip()


def _texts(value: Any) -> Iterator[str]:
    """One or several. A number stands for its digits, as an agent's does."""
    for each in value if isinstance(value, list) and value else [value]:
        yield _text(str(each) if type(each) is int else each)


def _one_of(choices: Sequence[str]) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        if (choice := _text(value).lower()) not in choices:
            raise StreamemoError(f"it takes one of {', '.join(choices)}")
        return choice

    return convert


def _secret(value: Any) -> str:
    signing_key(secret := _text(value))
    return secret


def _sensitivity(value: Any) -> float:
    if type(value) not in (int, float) or not LOWEST_SENSITIVITY <= value <= HIGHEST_SENSITIVITY:
        raise StreamemoError(
            f"it takes a number from {LOWEST_SENSITIVITY} to {HIGHEST_SENSITIVITY}, with no quotes"
        )
    return float(value)


def _seconds_rule(value: Any, model_emotions: Sequence[str]) -> AlertRule | None:
    """Anger alone is what the model's own alert watches for."""
    rule = AlertRule(",".join(_texts(value)))
    rule.require(model_emotions)
    return None if rule.emotions == (ANGER,) else rule


def _tags(value: Any) -> TagFilter:
    if not isinstance(value, dict):
        raise StreamemoError('it takes a table, as in tags = { queue = "billing" }')
    return TagFilter.parse((f"{k}={v}" for k in value for v in _texts(value[k])), "it")


def _line_of(path: Path, text: str) -> int:
    """Where the shortest beginning of the text that holds this value begins to hold it."""
    lines, last_without = text.split("\n"), 0
    for number in range(1, len(lines) + 1):
        with contextlib.suppress(tomllib.TOMLDecodeError):  # it ends within a value
            value: Any = tomllib.loads("\n".join(lines[:number]))
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                break
            last_without = number
    return last_without + 1
