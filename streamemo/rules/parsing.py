"""Read the text of a rules file. A mistake is named by its line. No I/O."""

import contextlib
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from streamemo.errors import StreamemoError
from streamemo.events import ANGER
from streamemo.monitor.alert_rule import AlertRule, NamedRule
from streamemo.rules.cues import alerting_weights, read_cues
from streamemo.rules.rule_book import Rule, RuleBook
from streamemo.rules.tables import Mistake, Path, Table, as_text, as_texts, number_within
from streamemo.sinks.webhook_messages import Webhook, WebhookFormat, signing_key
from streamemo.tags import TagFilter

MOST_RULES, LONGEST_NAME = 500, 64
LOWEST_SENSITIVITY, HIGHEST_SENSITIVITY = 0.25, 2.5
SEVERITIES = ("low", "medium", "high", "critical")
SETTINGS = (
    "tags",
    "sensitivity",
    "emotions",
    "alert_on",
    "severity",
    "webhook",
    "webhook_format",
    "webhook_secret",
)


class RulesError(StreamemoError):
    """Its message begins with a line's number, if any one line is at fault."""


def parse_rules(text: str, emotions: Sequence[str]) -> RuleBook:
    """`emotions` are the model's."""
    try:
        return _rule_book(tomllib.loads(text), emotions)
    except tomllib.TOMLDecodeError as error:
        quotes = "; use straight quotes" * any(mark in text for mark in "“”")
        raise RulesError(f"line {error.lineno}: it is not TOML ({error.msg}){quotes}") from None
    except RecursionError:
        raise RulesError("it is nested too deeply") from None
    except Mistake as mistake:
        line = f"line {_line_of(mistake.path, text)}: " * bool(mistake.path)
        raise RulesError(line + mistake.message) from None


def _rule_book(document: dict[str, Any], emotions: Sequence[str]) -> RuleBook:
    sections: dict[str, dict[Path, Any]] = {"rules": {}, "cues": {}}
    for key, tables in document.items():
        if key.lower() not in sections or not isinstance(tables, dict):
            message = "each rule must begin with a line such as [rules.billing] or [cues.refund]"
            raise Mistake((key,), message)
        sections[key.lower()] |= {(key, name): table for name, table in tables.items()}
    examples, weights = read_cues(sections["cues"])
    rules: list[Rule] = []
    for path, table in sections["rules"].items():
        rule = _rule(path, table, emotions, list(examples), weights)
        if twin := next((other for other in rules if other.tags == rule.tags), None):
            message = f"{path[-1]} has the same tags as {twin.alert.name}, so it would never apply"
            raise Mistake(path, message)
        rules.append(rule)
        if len(rules) > MOST_RULES:
            raise Mistake(path, f"there may be {MOST_RULES} rules")
    if not (rules or examples):
        raise Mistake((), "it has no rules; begin one with a line such as [rules.default]")
    return RuleBook(tuple(rules), examples, NamedRule(cue_weights=weights))


def _rule(
    path: Path,
    values: Any,
    model_emotions: Sequence[str],
    own_kinds: Sequence[str],
    weights: dict[str, float],
) -> Rule:
    name = path[-1]
    if not (isinstance(values, dict) and 0 < len(name) <= LONGEST_NAME):
        raise Mistake(path, "each rule must begin with a line such as [rules.billing]")
    table = Table(path, values, "a rule", SETTINGS)
    read, typed = table.read, table.typed
    kind = WebhookFormat(read("webhook_format", _one_of(list(WebhookFormat)), "slack"))
    secret = read("webhook_secret", _secret, None)
    for setting in [s for s in typed if s.startswith("webhook_") and "webhook" not in typed]:
        raise Mistake((*path, typed[setting]), f"{setting} needs a webhook in the same rule")
    alerting: dict[str, float] = read(
        "alert_on", partial(alerting_weights, own_kinds=own_kinds), {}
    )
    alert = NamedRule(
        name,
        read("sensitivity", number_within(LOWEST_SENSITIVITY, HIGHEST_SENSITIVITY), 1.0),
        read("emotions", lambda value: _seconds_rule(value, model_emotions), None),
        read("severity", _one_of(SEVERITIES), None),
        weights | alerting,
    )
    webhook = read("webhook", lambda url: Webhook(as_text(url), kind, secret, name), None)
    return Rule(read("tags", _tags, TagFilter({})), alert, webhook)


def _one_of(choices: Sequence[str]) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        if (choice := as_text(value).lower()) not in choices:
            raise StreamemoError(f"it takes one of {', '.join(choices)}")
        return choice

    return convert


def _secret(value: Any) -> str:
    signing_key(secret := as_text(value))
    return secret


def _seconds_rule(value: Any, model_emotions: Sequence[str]) -> AlertRule | None:
    """Anger alone is what the model's own alert watches for."""
    rule = AlertRule(",".join(as_texts(value)))
    rule.require(model_emotions)
    return None if rule.emotions == (ANGER,) else rule


def _tags(value: Any) -> TagFilter:
    if not isinstance(value, dict):
        raise StreamemoError('it takes a table, as in tags = { queue = "billing" }')
    return TagFilter.parse((f"{k}={v}" for k in value for v in as_texts(value[k])), "it")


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
