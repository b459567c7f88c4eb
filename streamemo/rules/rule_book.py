"""Choose a call's rule by its tags. No I/O."""

from dataclasses import dataclass, field
from functools import cached_property

from streamemo.monitor.alert_rule import NamedRule
from streamemo.sinks.webhook_messages import Webhook
from streamemo.tags import TagFilter, Tags
from streamemo.words.examples import Examples


@dataclass(frozen=True)
class Rule:
    tags: TagFilter
    alert: NamedRule
    webhook: Webhook | None = None


@dataclass(frozen=True)
class RuleBook:
    rules: tuple[Rule, ...] = ()
    examples: Examples = field(default_factory=dict)
    unruled: NamedRule = field(default_factory=NamedRule)  # for a call that no rule matches

    @cached_property
    def goes_by_tags(self) -> bool:
        return any(rule.tags for rule in self.rules)

    @property
    def needs_words(self) -> bool:
        return bool(self.examples) or any(rule.alert.cue_weights for rule in self.rules)

    def choose(self, tags: Tags) -> NamedRule:
        """Of those that match, the one that asks for the most tags, and then the first."""
        matching = (rule for rule in self.rules if rule.tags.matches(tags))
        rule = max(matching, key=lambda rule: len(rule.tags.values), default=None)
        return rule.alert if rule else self.unruled

    def find(self, name: str | None) -> Rule | None:
        return next((rule for rule in self.rules if rule.alert.name == name), None)
