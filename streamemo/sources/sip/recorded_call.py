"""Whose voice each stream of a SIPREC recording is, through holds and transfers."""

from collections.abc import Mapping, Sequence

from streamemo.events import AGENT, CALLER, MIXED
from streamemo.sources.options import UNKNOWN, FeedOptions, role_of_side
from streamemo.sources.rtp.flow_description import Dialog, FlowDescription
from streamemo.sources.rtp.payloads import Payload
from streamemo.sources.sip.metadata import MOST_STREAMS, Metadata
from streamemo.sources.sip.parties import party_tags

_NAMED_SIDES = {"caller": 0, "inbound": 0, "a_leg": 0, "callee": 1, "outbound": 1, "b_leg": 1}


class RecordedCall:
    """A stream is known by its label."""

    def __init__(self, options: FeedOptions) -> None:
        self.id: str | None = None  # it never changes once it is known
        self._options, self._metadata = options, Metadata()
        self._labels: list[str | None] = []  # of the audio in the latest offer
        self._speakers: dict[str | None, tuple[str, ...]] = {}  # the last that were known
        self._label_sides: dict[str | None, int] = {}
        self._party_sides: dict[str, int] = {}
        self._customer: str | None = None

    def update(self, labels: Sequence[str | None] | None, document: bytes | None) -> None:
        """Raises SourceError if the metadata cannot be read. The labels count all the same."""
        self._labels = self._labels if labels is None else list(labels[:MOST_STREAMS])
        try:
            if document:
                self._metadata.update(document)
                self.id = self.id or self._metadata.call_id or self._metadata.session
        finally:
            self._follow_speakers()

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
        speakers, side = self._speakers.get(label, ()), self._label_sides.get(label)
        if len(speakers) == 1:  # a party keeps its side if it moves to another stream
            side = self._party_sides.get(speakers[0], side)
        parties = filter(None, map(self._metadata.parties.get, speakers))
        numbers = tuple(sorted(party.number for party in parties))
        roles, tags = (
            self._roles(label, speakers, side),
            {**self._options.parameters, **self._tags()},
        )
        return FlowDescription(payloads, self.id, roles, encrypted, dialog, side, tags, numbers)

    def _tags(self) -> Mapping[str, str]:
        parties = self._metadata.parties
        by_side = {side: parties.get(party) for party, side in reversed(self._party_sides.items())}
        speakers = [party for each in self._speakers.values() for party in each]
        agents = [parties[party] for party in speakers if self._is_agent(party)]
        in_order = [*parties.values(), None, None]
        return self._metadata.tags | party_tags(
            dialler=by_side.get(0) or in_order[0],
            dialled=by_side.get(1) or in_order[1],
            agent=agents[-1] if agents else None,
            customer=parties.get(self._customer) if self._customer is not None else None,
        )

    def _follow_speakers(self) -> None:
        metadata = self._metadata
        known = {label: tuple(metadata.senders(label)) for label in self._labels}
        speakers = {label: new or self._speakers.get(label, ()) for label, new in known.items()}
        self._speakers = {label: each for label, each in speakers.items() if each}
        labels = [*self._labels, *(each for each in metadata.labels if each not in self._labels)]
        self._label_sides = _sides(labels, self._label_sides)
        sides = {p: side for p, side in self._party_sides.items() if p in metadata.parties}
        for label, each in self._speakers.items():
            if len(each) == 1 and label in self._label_sides:
                sides.setdefault(each[0], self._label_sides[label])
        self._party_sides = sides
        outsiders = [party for party in metadata.parties if not self._is_agent(party)]
        if self._customer is None and len(outsiders) == 1 < len(metadata.parties):
            self._customer = outsiders[0]

    def _is_agent(self, party: str) -> bool:
        found = self._metadata.parties.get(party)
        return found is not None and found in self._options.agent_numbers

    def _is_customer(self, party: str) -> bool:
        """Some senders give every party a new id in each document."""
        parties = self._metadata.parties
        customer = parties.get(self._customer) if self._customer is not None else None
        return party == self._customer or bool(customer and customer == parties.get(party))

    def _roles(
        self, label: str | None, speakers: tuple[str, ...], side: int | None
    ) -> tuple[str, ...]:
        roles = self._options.roles
        is_mixed = len(speakers) > 1 or label in self._metadata.mixed
        if speakers and all(map(self._is_agent, speakers)) and label not in self._metadata.mixed:
            return (AGENT,)
        if speakers and self._customer is not None:
            if not any(map(self._is_customer, speakers)):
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


def _sides(labels: list[str | None], known: dict[str | None, int]) -> dict[str | None, int]:
    """Numbers go in their order, and a few words speak for themselves. A side never changes."""
    sides = {label: side for label, side in known.items() if label in labels}
    if None in labels or len(set(labels)) < len(labels):
        return {}
    new = [label for label in labels if label and label not in sides]
    if all(label.isdecimal() for label in new) and (known or len(new) > 1):
        in_order = sorted(new, key=lambda label: (len(label), label))
        first = max(known.values(), default=-1) + 1
        return sides | {label: side for side, label in enumerate(in_order, first)}
    named = [label for label in new if label.lower() in _NAMED_SIDES]
    return sides | {label: _NAMED_SIDES[label.lower()] for label in named}
