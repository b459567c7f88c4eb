"""The calls in a capture, as their SIP messages tell them. No I/O.

A phone system takes a call in one dialog and passes it on in another. Those are one call's legs.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from streamemo.events import AGENT, LONGEST_HOLD_S
from streamemo.sources.endpoint import Address
from streamemo.sources.options import FeedOptions
from streamemo.sources.rtp.flow_description import Dialog
from streamemo.sources.sip.message import Message
from streamemo.sources.sip.parties import Party, party_tags
from streamemo.sources.sip.recorded_call import RecordedCall
from streamemo.text import encodable

DIALLED, ANSWERED = 0, 1  # their places in `--roles`
SET_UP_S = 60.0  # a first INVITE this long after another with its Call-ID begins another call
PASS_ON_S = 5.0  # a call that is passed on by its dialled number is passed on at once
UNANSWERED_S = 300.0
NUMBER_DIGITS = 9  # numbers are compared by their ends, since a leg may add or drop a prefix
MOST_DIALOGS, MOST_IDS, MOST_WITH_A_NUMBER = 50_000, 10_000, 16


@dataclass(eq=False)
class Leg(Dialog):
    call: str
    began_s: float
    ends: tuple[Party, Party]  # by side or, if it is not known who dialled, in any order
    heard_s: float = 0.0
    diallers: set[str] = field(default_factory=set)  # the tags of the side that dialled, if seen
    path: tuple[Address, Address] | None = None  # of its first INVITE
    is_answered: bool = False
    has_failed: bool = False  # for now: an INVITE that is challenged is sent again
    n_lines: int = 0  # of audio, that its latest SDP has not refused
    labels: list[str | None] = field(default_factory=list)  # of its audio, in SDP's order
    is_siprec: bool = False
    recording: RecordedCall | None = None  # if one side sends the voices of another call
    tags: dict[str, str] = field(default_factory=dict)  # the legs of a call share these two
    ports: set[int] = field(default_factory=set)

    def author_of(self, message: Message) -> int | None:
        """Which of its `ends` wrote this."""
        if self.diallers:
            first_asked = (message.tag("from") or "") in self.diallers
        elif self.ends[0] != self.ends[1] and (asker := _ends(message)[0]) in self.ends:
            first_asked = asker == self.ends[0]
        else:
            return None
        return DIALLED if first_asked == (message.status is None) else ANSWERED


class Dialogs:
    def __init__(self, options: FeedOptions) -> None:
        self._options = options
        self._legs: dict[str, Leg] = {}
        self._n_uses: dict[str, int] = {}  # of the latest Call-IDs
        self._by_number: defaultdict[tuple[int, str], list[Leg]] = defaultdict(list)  # and its side

    def find(self, message: Message) -> Leg | None:
        return self._legs.get(message.call)

    def take(self, message: Message, path: tuple[Address, Address], now_s: float) -> Leg:
        leg, is_invite = self.find(message), message.method == "INVITE"
        is_first = is_invite and not message.status and message.tag("to") is None
        if leg is None or (is_first and (leg.has_ended or now_s - leg.began_s > SET_UP_S)):
            leg = self._begin(message, now_s)
        leg.heard_s = now_s
        # Either side may send a later INVITE, but only the first is answered with ringing.
        is_ringing = is_invite and 180 <= (message.status or 0) <= 183
        if (is_first or is_ringing) and not leg.diallers:
            leg.ends, leg.path = _ends(message), path if is_first else None
            leg.tags |= party_tags(dialler=leg.ends[DIALLED], dialled=leg.ends[ANSWERED])
            leg.tags |= self._tags_by_numbers(leg)
            if earlier := is_first and not message.says_siprec and self._earlier_leg(leg):
                self.join(earlier, leg)
        if is_first or (is_ringing and not leg.diallers):
            leg.diallers.add(message.tag("from") or "")
            leg.has_failed = False
        if is_invite and message.status == 200 and not leg.is_answered:
            leg.is_answered = True
            self._name_agent(leg)
        return leg

    def join(self, one: Leg, other: Leg) -> None:
        """The later leg becomes part of the earlier one's call."""
        earlier, later = sorted((one, other), key=lambda leg: leg.began_s)
        if later.tags is not earlier.tags and not (earlier.is_siprec or later.is_siprec):
            earlier.tags |= later.tags | earlier.tags
            earlier.ports |= later.ports
            later.call, later.tags, later.ports = earlier.call, earlier.tags, earlier.ports
            self._name_agent(later)

    def expire(self, now_s: float, ports_in_use: set[int]) -> None:
        """A BYE may be missed, and most INVITEs from the internet are never answered."""
        for call_id, leg in list(self._legs.items()):
            if leg.is_answered and not leg.has_ended and not leg.ports.isdisjoint(ports_in_use):
                leg.heard_s = max(leg.heard_s, now_s)
            is_brief = leg.has_ended or (bool(leg.diallers) and not leg.is_answered)
            if now_s - leg.heard_s > (UNANSWERED_S if is_brief else LONGEST_HOLD_S):
                leg.has_ended |= not is_brief or leg.ports.isdisjoint(ports_in_use)
            if leg.has_ended and now_s - leg.heard_s > SET_UP_S:
                del self._legs[call_id]
        live = {
            key: [leg for leg in legs if not leg.has_ended] for key, legs in self._by_number.items()
        }
        self._by_number = defaultdict(list, {key: legs for key, legs in live.items() if legs})

    def _begin(self, message: Message, now_s: float) -> Leg:
        self._legs.pop(message.call, None)
        number = self._n_uses[message.call] = self._n_uses.pop(message.call, 0) + 1
        call = encodable(message.call) + f"#{number}" * (number > 1)
        leg = self._legs[message.call] = Leg(call, now_s, _ends(message))
        leg.tags |= self._tags_by_numbers(leg)
        if len(self._n_uses) > MOST_IDS:
            del self._n_uses[next(iter(self._n_uses))]
        if len(self._legs) > MOST_DIALOGS:  # a flood of INVITEs must not push the real calls out
            unanswered = (call_id for call_id, each in self._legs.items() if not each.is_answered)
            self._legs.pop(next(unanswered)).has_ended = True
        return leg

    def _earlier_leg(self, leg: Leg) -> Leg | None:
        """The one call that has come to this INVITE's sender from its caller, or for its number."""
        found: list[list[Leg]] = []
        for side, party in enumerate(leg.ends):
            others = self._by_number[side, party.number[-NUMBER_DIGITS:]]
            found.append([other for other in others if party.number and _is_passed_on(other, leg)])
            others[:] = [*others[-MOST_WITH_A_NUMBER:], leg]
        by_caller, by_number = found
        by_number = [
            o for o in by_number if not o.is_answered and leg.began_s - o.began_s < PASS_ON_S
        ]
        for candidates in (by_caller, [o for o in by_number if o in by_caller or not by_caller]):
            if len({other.call for other in candidates}) == 1:
                return candidates[0]
        return None

    def _tags_by_numbers(self, leg: Leg) -> dict[str, str]:
        agents = [party for party in leg.ends if party in self._options.agent_numbers]
        others = [party for party in leg.ends if party not in agents]
        return party_tags(agent=agents[0], customer=others[0]) if agents and others else {}

    def _name_agent(self, leg: Leg) -> None:
        """It is whoever answers a leg that the phone system passes on."""
        numbers, answerer = self._options.agent_numbers, leg.ends[ANSWERED]
        is_passed_on = leg.diallers and leg.tags.get("to") != answerer.user
        is_agent = answerer in numbers if numbers else self._options.roles[1:2] == (AGENT,)
        if leg.is_answered and is_passed_on and is_agent:
            leg.tags |= party_tags(agent=answerer)


def _ends(message: Message) -> tuple[Party, Party]:
    return Party.parse(message.address("from")), Party.parse(message.address("to"))


def _is_passed_on(earlier: Leg, later: Leg) -> bool:
    if not (earlier.path and later.path) or earlier.has_ended or earlier.has_failed:
        return False
    (origin, middle), sender = earlier.path, later.path[0]
    is_on_one_host = origin[0] == middle[0]
    return not earlier.is_siprec and (
        sender == middle if is_on_one_host else sender[0] == middle[0]
    )
