"""Whose voice each stream of a SIPREC recording is, through holds and transfers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamemo.events import AGENT, CALLER, MIXED
from streamemo.sources.options import UNKNOWN, FeedOptions, role_of_side
from streamemo.sources.rtp.flow_description import Dialog, FlowDescription
from streamemo.sources.rtp.payloads import Payload
from streamemo.sources.sip.metadata import MOST_STREAMS, Metadata
from streamemo.sources.sip.parties import Party, party_tags

_NAMED_SIDES = {"caller": 0, "inbound": 0, "a_leg": 0, "callee": 1, "outbound": 1, "b_leg": 1}
_NO_NUMBERS = ("", "anonymous", "unknown", "restricted")


@dataclass(eq=False)
class _Person:
    """A sender may give one party a new id in each document, or reuse an id for another party."""

    party: Party
    side: int | None = None  # a person keeps it if they move to another stream


class RecordedCall:
    """A stream is known by its label."""

    def __init__(self, options: FeedOptions) -> None:
        self.id: str | None = None  # it never changes once it is known
        self._options, self._metadata = options, Metadata()
        self._labels: list[str | None] = []  # of the audio in the latest offer
        self._sides: dict[str | None, int] = {}  # by label
        self._people: dict[str, _Person] = {}  # by the metadata's ids
        self._speakers: dict[str | None, tuple[_Person, ...]] = {}  # the last that were known
        self._customer: _Person | None = None  # by --agent-numbers

    def update(self, labels: Sequence[str | None], document: bytes | None) -> None:
        """Raises SourceError if the metadata cannot be read. The labels count all the same."""
        self._labels, metadata = list(labels[:MOST_STREAMS]), self._metadata
        try:
            if document:
                metadata.update(document)
                self.id = self.id or metadata.call_id or metadata.session
        finally:
            others = [label for label in metadata.labels if label not in self._labels]
            self._sides = _with_new_labels(self._sides, [*self._labels, *others])
            self._follow_people()

    @property
    def is_held(self) -> bool:
        return any(not self._metadata.senders(label) for label in self._speakers)

    def describe(
        self,
        label: str | None,
        payloads: Mapping[int, Payload],
        dialog: Dialog,
        dialog_id: str,
        encrypted: bool = False,
    ) -> FlowDescription:
        """The call has the `dialog_id` if the metadata gives it none in time."""
        self.id = self.id or dialog_id
        speakers = self._speakers.get(label, ())
        side = speakers[0].side if len(speakers) == 1 else self._sides.get(label)
        roles, tags = (
            self._roles(label, speakers, side),
            {**self._options.parameters, **self._tags()},
        )
        return FlowDescription(payloads, self.id, roles, encrypted, dialog, side, tags, speakers)

    def _follow_people(self) -> None:
        metadata = self._metadata
        n_with = Counter(metadata.parties[key].last_digits for key in metadata.present)
        by_number = {person.party.last_digits: person for person in self._people.values()}
        people = {key: self._people[key] for key in metadata.parties if key in self._people}
        for key in [key for key in metadata.parties if key in metadata.present]:
            party, person = metadata.parties[key], people.get(key)
            digits = party.last_digits
            if not (person and person.party.last_digits in (digits, *_NO_NUMBERS)):
                is_telling = digits not in _NO_NUMBERS and n_with[digits] == 1
                person = (is_telling and by_number.get(digits)) or _Person(party)
            person.party, people[key] = party, person
        self._people, present = people, {people[key] for key in metadata.present}
        speakers = {
            label: tuple(people[key] for key in metadata.senders(label))
            or self._speakers.get(label, ())
            for label in self._labels
        }
        self._speakers = {label: each for label, each in speakers.items() if each}
        for label, (person, *others) in self._speakers.items():
            side = self._sides.get(label)
            is_taken = any(other.side == side for other in present) and not self._is_agents(side)
            if person.side is None and not others and not is_taken:
                person.side = side  # or else it may be a colleague, while the caller holds
        outsiders = [person for person in present if not self._is_agent(person)]
        if self._customer is None and len(outsiders) == 1 < len(present):
            self._customer = outsiders[0]

    def _is_agent(self, person: _Person) -> bool:
        return person.party in self._options.agent_numbers

    def _is_agents(self, side: int | None) -> bool:
        return side is not None and role_of_side(self._options.roles, side) != (CALLER,)

    def _roles(
        self, label: str | None, speakers: tuple[_Person, ...], side: int | None
    ) -> tuple[str, ...]:
        roles = self._options.roles
        is_mixed = len(speakers) > 1 or label in self._metadata.mixed
        if speakers and all(map(self._is_agent, speakers)) and label not in self._metadata.mixed:
            return (AGENT,)
        if speakers and self._customer:
            if self._customer not in speakers:
                return (UNKNOWN,)  # somebody new, who may be an agent on another number
            return (MIXED,) if is_mixed else (CALLER,)
        if not roles:
            return (UNKNOWN,) if self._options.agent_numbers else ()
        if roles == (MIXED,):
            return roles
        if len(self._labels) == 1 and (is_mixed or not (speakers or side is not None)):
            return (MIXED,) if is_mixed or len(set(roles)) > 1 else roles
        if side is None:
            return (UNKNOWN,)
        own = role_of_side(roles, side)
        return (MIXED,) if is_mixed and own == (CALLER,) else own

    def _tags(self) -> Mapping[str, str]:
        people = list(self._people.values())
        by_side = {person.side: person.party for person in reversed(people)}
        in_order = [*(person.party for person in people), None, None]
        agents = [p.party for each in self._speakers.values() for p in each if self._is_agent(p)]
        return self._metadata.tags | party_tags(
            dialler=by_side.get(0) or in_order[0],
            dialled=by_side.get(1) or in_order[1],
            agent=agents[-1] if agents else None,
            customer=self._customer.party if self._customer else None,
        )


def _with_new_labels(
    sides: dict[str | None, int], labels: list[str | None]
) -> dict[str | None, int]:
    """Numbers go in their order, and a few words speak for themselves. A side never changes."""
    if None in labels or len(set(labels)) < len(labels) or len(sides) > MOST_STREAMS:
        return sides
    new = [label for label in labels if label and label not in sides]
    if all(label.isdecimal() for label in new) and (sides or len(new) > 1):
        in_order = sorted(new, key=lambda label: (len(label), label))
        first = max(sides.values(), default=-1) + 1
        return sides | {label: side for side, label in enumerate(in_order, first)}
    named = [label for label in new if label.lower() in _NAMED_SIDES]
    return sides | {label: _NAMED_SIDES[label.lower()] for label in named}
