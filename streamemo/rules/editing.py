"""Set one rule's sensitivity in the text of a rules file, and leave the rest as it was typed."""

import tomlkit

from streamemo.tags import tag_key


def with_sensitivity(text: str, name: str, sensitivity: float, comment: str) -> str:
    """The rule is added if there is none of that name."""
    document = tomlkit.parse(text)
    section = next((key for key in document if key.lower() == "rules"), "rules")
    rules = document.setdefault(section, tomlkit.table(is_super_table=True))
    rule = rules.setdefault(name, tomlkit.table())
    key = next((key for key in rule if tag_key(key) == "sensitivity"), "sensitivity")
    rule[key] = sensitivity
    if not isinstance(rule, tomlkit.items.InlineTable):
        rule[key].comment(comment)
    return tomlkit.dumps(document)
