"""Set one rule's sensitivity in the text of a rules file, and leave the rest as it was typed."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import tomlkit

from streamemo.rules.parsing import RulesError, parse_rules
from streamemo.tags import tag_key


def with_sensitivity(text: str, name: str, sensitivity: float, emotions: Sequence[str]) -> str:
    """The rule is added if there is none of that name. `emotions` are the model's."""
    rules = parse_rules(text, emotions).rules if text else ()
    wanted = [
        replace(rule, alert=replace(rule.alert, sensitivity=sensitivity))
        if rule.alert.name == name
        else rule
        for rule in rules
    ]
    with contextlib.suppress(RulesError, ValueError):  # tomlkit spoils some layouts
        edited = _edited(text, name, sensitivity)
        book = parse_rules(edited, emotions)
        if book.find(name) and all(rule in book.rules for rule in wanted):
            return edited
    raise RulesError(f"the file cannot be edited as it is laid out: give it a line [rules.{name}]")


def _edited(text: str, name: str, sensitivity: float) -> str:
    document = tomlkit.parse(text)
    section = next(
        (key for key in document if key.lower() == "rules" and name in document[key]), "rules"
    )
    rules = document.setdefault(section, tomlkit.table(is_super_table=True))
    rule = rules.setdefault(name, tomlkit.table())
    rule[next((key for key in rule if tag_key(key) == "sensitivity"), "sensitivity")] = sensitivity
    return tomlkit.dumps(document)
