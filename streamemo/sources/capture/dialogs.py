"""The calls in a capture, as their SIP messages tell them. No I/O.

A phone system takes a call in one dialog and passes it on in another. Those are one call's legs,
and the voice of the side that dialled is the same on each.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from streamemo.events import AGENT, CALLER, LONGEST_HOLD_S
from streamemo.sources.endpoint import Address
from streamemo.sources.options import UNKNOWN, FeedOptions
from streamemo.sources.rtp.flow_description import Dialog
from streamemo.sources.sip.message import Message
from streamemo.sources.sip.parties import Party, party_tags
from streamemo.sources.sip.recorded_call import RecordedCall
from streamemo.text import encodable

DIALLED, ANSWERED = 0, 1  # their places in `--roles`
SET_UP_S = 60.0  # a first INVITE this long after another with its Call-ID begins another call
PASS_ON_S = 5.0  # within this, an INVITE is passed on, or is sent again after a challenge
UNANSWERED_S = 300.0
MOST_DIALOGS, MOST_IDS, MOST_WITH_A_NUMBER = 50_000, 10_000, 16


@dataclass(eq=False)
class Call:
    id: str
    ends: tuple[Party, Party]  # by side or, if it is not known who dialled, in any order
    knows_dialler: bool = False
    has_reached_agent: bool = False  # it was passed on to one of --agent-numbers
    agent: Party | None = None  # the last who answered it when it was passed on
    ports: set[int] = field(default_factory=set)


@dataclass(eq=False)
class Leg(Dialog):
    call: Call
    began_s: float
    ends: tuple[Party, Party]
    heard_s: float = 0.0
    diallers: set[str] = field(default_factory=set)  # the tags of the side that dialled, if seen
    path: tuple[Address, Address] | None = None  # of its first INVITE
    is_passed_on: bool = False
    is_answered: bool = False
    has_failed: bool = False  # for now: it may be sent again, or another phone may answer
    n_lines: int = 0  # of audio, that its latest SDP has not refused
    labels: list[str | None] = field(default_factory=list)  # of its audio, in SDP's order
    is_siprec: bool = False
    recording: RecordedCall | None = None  # if one side sends the voices of another call

    def may_go_on_from(self, earlier: Leg) -> bool:
        """An agent's leg that stays up between calls is not part of them."""
        is_apart = self.call is not earlier.call and not self.is_passed_on
        return (
            is_apart
            and earlier.began_s <= self.began_s
            and not (self.is_siprec or earlier.is_siprec)
        )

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
        # By a side, its number, and the host that the INVITE went to.
        self._by_number: defaultdict[tuple[int, str, str], list[Leg]] = defaultdict(list)

    def find(self, message: Message) -> Leg | None:
        return self._legs.get(message.call)

    def take(self, message: Message, path: tuple[Address, Address], now_s: float) -> Leg:
        """An offer, an answer or ringing."""
        leg, is_invite = self.find(message), message.method == "INVITE"
        is_first = is_invite and not message.status and message.tag("to") is None
        is_late = leg and now_s - leg.began_s > SET_UP_S and not _goes_on(leg, path[0])
        if leg is None or (is_first and (leg.has_ended or is_late)):
            leg = self._begin(message, now_s)
        leg.heard_s, leg.has_failed = now_s, leg.has_failed and not is_invite
        # Either side may send a later INVITE, but only the first is answered with ringing.
        is_ringing = is_invite and 180 <= (message.status or 0) <= 183
        if (is_first or is_ringing) and not leg.diallers:
            leg.ends, leg.path = _ends(message), path if is_first else None
            leg.call.ends, leg.call.knows_dialler = leg.ends, True
            if is_first and not message.says_siprec and (earlier := self._earlier_leg(leg, path)):
                self.join(earlier, leg)
        if is_first or (is_ringing and not leg.diallers):
            leg.diallers.add(message.tag("from") or "")
        if is_invite and message.status == 200 and not leg.is_answered:
            leg.is_answered = True
            self._note_answerer(leg)
        return leg

    def join(self, earlier: Leg, later: Leg) -> None:
        earlier.call.ports |= later.call.ports
        later.call, later.is_passed_on = earlier.call, True
        self._note_answerer(later)

    def roles(self, call: Call) -> tuple[str, ...]:
        """Of its two ends, if --agent-numbers tells them."""
        first, second = (party in self._options.agent_numbers for party in call.ends)
        are_agents = first, second or call.has_reached_agent
        return tuple(
            AGENT if is_agent else UNKNOWN if party.is_feature_code else CALLER
            for party, is_agent in zip(call.ends, are_agents, strict=True)
            if any(are_agents)
        )

    def tags(self, call: Call) -> dict[str, str]:
        by_role = dict(zip(self.roles(call), call.ends, strict=False))
        tags = party_tags(dialler=call.ends[0], dialled=call.ends[1]) if call.knows_dialler else {}
        is_known = by_role.keys() == {AGENT, CALLER}
        if is_known and by_role[AGENT] in self._options.agent_numbers:
            tags |= party_tags(agent=by_role[AGENT])
        return tags | party_tags(customer=by_role.get(CALLER), agent=call.agent)

    def expire(self, now_s: float, in_use: Container[Dialog | None]) -> None:
        """A BYE may be missed, and most INVITEs from the internet are never answered."""
        for call_id, leg in list(self._legs.items()):
            if leg in in_use and not (leg.has_ended or leg.has_failed):
                leg.heard_s = max(leg.heard_s, now_s)
            longest_s = UNANSWERED_S if leg.diallers and not leg.is_answered else LONGEST_HOLD_S
            leg.has_ended |= now_s - leg.heard_s > (PASS_ON_S if leg.has_failed else longest_s)
            if leg.has_ended and now_s - leg.heard_s > SET_UP_S:
                del self._legs[call_id]
        for key, legs in list(self._by_number.items()):
            legs[:] = [leg for leg in legs if not leg.has_ended]
            if not legs:
                del self._by_number[key]

    def _begin(self, message: Message, now_s: float) -> Leg:
        if earlier := self._legs.pop(message.call, None):
            earlier.has_ended = True
        number = self._n_uses[message.call] = self._n_uses.pop(message.call, 0) + 1
        call = Call(encodable(message.call) + f"#{number}" * (number > 1), _ends(message))
        leg = self._legs[message.call] = Leg(call, now_s, call.ends)
        if len(self._n_uses) > MOST_IDS:
            del self._n_uses[next(iter(self._n_uses))]
        if len(self._legs) > MOST_DIALOGS:  # a flood of INVITEs must not push the real calls out
            unanswered = (call_id for call_id, each in self._legs.items() if not each.is_answered)
            self._legs.pop(next(unanswered)).has_ended = True
        return leg

    def _earlier_leg(self, leg: Leg, path: tuple[Address, Address]) -> Leg | None:
        """The one call that has come to this INVITE's sender from its caller, or for its number."""
        found = []
        for side, party in enumerate(leg.ends):
            others = self._by_number.get((side, party.last_digits, path[0][0]), [])
            found.append([o for o in others if party.user and _goes_on(o, path[0])])
            own = self._by_number[side, party.last_digits, path[1][0]]
            own[:] = [*own[-MOST_WITH_A_NUMBER:], leg]
        by_caller, by_number = found
        fresh = [
            other
            for other in by_caller or by_number
            if not other.is_answered and leg.began_s - other.began_s < PASS_ON_S
        ]
        for candidates in (by_caller, fresh, [other for other in fresh if other in by_number]):
            if len({other.call for other in candidates}) == 1:
                return candidates[0]
        return None

    def _note_answerer(self, leg: Leg) -> None:
        """Of a leg that was passed on."""
        numbers, call, answerer = self._options.agent_numbers, leg.call, leg.ends[ANSWERED]
        is_agent = answerer in numbers if numbers else self._options.roles[1:2] == (AGENT,)
        if leg.is_passed_on and is_agent:
            call.has_reached_agent = bool(numbers)
            is_same = answerer.last_digits == call.ends[ANSWERED].last_digits
            call.agent = answerer if leg.is_answered and not is_same else call.agent


def _ends(message: Message) -> tuple[Party, Party]:
    return Party.parse(message.address("from")), Party.parse(message.address("to"))


def _goes_on(earlier: Leg, sender: Address) -> bool:
    """Whether an INVITE from this address may be passing that leg on."""
    if not earlier.path or earlier.has_ended or earlier.has_failed or earlier.is_siprec:
        return False
    origin, middle = earlier.path
    return bool(sender == middle if origin[0] == middle[0] else sender[0] == middle[0])
