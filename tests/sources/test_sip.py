"""SIP, SDP and SIPREC's metadata, with no sockets."""

import contextlib
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamemo.errors import SourceError
from streamemo.sources.capture.datagrams import TEXT
from streamemo.sources.capture.signalling import Signalling
from streamemo.sources.options import FeedOptions, parse_roles
from streamemo.sources.rtp.flow_description import Dialog
from streamemo.sources.rtp.receiver import Receiver
from streamemo.sources.sip.message import find_message, parse_message
from streamemo.sources.sip.parties import AgentNumbers, Party
from streamemo.sources.sip.recorded_call import RecordedCall
from streamemo.sources.siprec.recording import Media
from streamemo.sources.siprec.user_agent import Peer, UserAgent
from tests.helpers import notes_of
from tests.siprec_sender import AGENT, CUSTOMER, Session, audio_line, metadata, offer

OTHER = "tel:+44-7700-900999"
# These follow the shapes that two makers' border controllers send.
DRAFT = """<recording xmlns='urn:ietf:params:xml:ns:recording'><datamode>complete</datamode>
<session id="S1"><extensiondata xmlns:x="urn:x"><x:ucid>00FA;encoding=hex</x:ucid></extensiondata>
</session>
<participant id="a" session="S1"><nameID aor="sip:2042@pbx.example"/><send>t</send></participant>
<participant id="b" session="S1"><nameID aor="sip:555@c.example"><name>X</name></nameID>
 <send> s </send><extensiondata xmlns:x="urn:x"><x:header label="Call-ID"><value>id@host</value>
 </x:header></extensiondata></participant>
<stream id="s"><label>99</label><mode>separate</mode></stream><stream id="t"><label>100</label>
</stream></recording>"""
PREFIXED = """
<?xml version="1.0" encoding="UTF-8"?><tns:recording xmlns:tns='urn:ietf:params:xml:ns:recording'>
<tns:group group_id="g"><callData xmlns='urn:y'><callid>id@host</callid></callData></tns:group>
<tns:session session_id="S1"/>
<tns:participant participant_id="a"><tns:nameID aor="555@192.0.2.1"/></tns:participant>
<tns:participant participant_id="b"><tns:nameID aor="2042@192.0.2.2"/></tns:participant>
<tns:stream stream_id="s"><tns:label>99</tns:label></tns:stream>
<tns:stream stream_id="t"><tns:label>100</tns:label></tns:stream>
<tns:participantstreamassoc participant_id="a"><tns:send>s</tns:send></tns:participantstreamassoc>
<tns:participantstreamassoc participant_id="b"><tns:send>t</tns:send></tns:participantstreamassoc>
</tns:recording>\0"""


def describe(labels, *documents, roles="", numbers=""):
    options = FeedOptions(
        roles=parse_roles(roles), agent_numbers=AgentNumbers.parse(numbers.split())
    )
    call = RecordedCall(options)
    for document in documents or [""]:
        call.update(labels, document.encode())
    return [call.describe(label, {}, Dialog(), "dialog") for label in labels]


@pytest.mark.parametrize("document", [DRAFT, PREFIXED])
@pytest.mark.parametrize("options", [{"roles": "caller,agent"}, {"numbers": "2042"}])
def test_makers_metadata_gives_the_call_its_parties_and_their_roles(document, options):
    second, first = describe(["100", "99"], document, **options)
    assert (first.call, first.roles, second.roles) == ("id@host", ("caller",), ("agent",))
    assert (first.parameters["from"], first.parameters["to"]) == ("555", "2042")


def sent_by(*senders, mode="complete"):
    return metadata(senders=senders, mode=mode)


INBOUND, OUTBOUND = metadata(), sent_by((AGENT, 1), (CUSTOMER, 2))
GONE = sent_by((CUSTOMER, 1), ("sip:2043@h", 1)).replace(
    "<stream ",
    f'<participantsessionassoc participant_id="{CUSTOMER}"><disassociate-time>2027-01-01'
    "</disassociate-time></participantsessionassoc><stream ",
)


@pytest.mark.parametrize(
    ("labels", "documents", "roles", "numbers", "expected"),
    [
        ("12", [], "", "", "- -"),
        ("21", [], "caller,agent", "", "agent caller"),
        ("12", [], "caller", "", "caller unnamed"),
        ("12", [], "", "2???", "unknown unknown"),
        ("ab", [], "caller,agent", "", "unknown unknown"),
        ("12", [OUTBOUND], "caller,agent", "*@pbx.example", "agent caller"),
        ("12", [OUTBOUND], "caller,agent", "3???", "caller agent"),
        ("12", [OUTBOUND], "", "3???", "unknown unknown"),
        ("12", [OUTBOUND], "", "2042 +44*", "agent agent"),
        ("12", [INBOUND, sent_by((CUSTOMER, 1), (OTHER, 2))], "", "2042", "caller unknown"),
        ("12", [sent_by((CUSTOMER, 1), (AGENT, 2), (OTHER, None))], "", "2042", "unknown agent"),
        ("12", [INBOUND, sent_by((CUSTOMER, None), (AGENT, None))], "", "2042", "caller agent"),
        ("12", [INBOUND, sent_by((AGENT, 1), mode="partial")], "", "2042", "mixed agent"),
        ("1", [sent_by((CUSTOMER, 1), (AGENT, 1))], "caller,agent", "", "mixed"),
        ("1", [sent_by((AGENT, 1))], "caller,agent", "", "unknown"),
        ("2", [INBOUND], "caller,agent", "", "agent"),
        ("12", [INBOUND, sent_by((OTHER, 1), (CUSTOMER, 2))], "caller,agent", "", "unknown caller"),
        ("12", [INBOUND, sent_by((OTHER, 1), (AGENT, 2))], "caller,agent", "", "caller agent"),
        ("12", [sent_by((CUSTOMER, 1), (OTHER, 2)), INBOUND], "", "2042", "caller agent"),
        ("12", [INBOUND, GONE], "", "2042 2043", "agent agent"),
    ],
)
def test_roles_go_by_numbers_and_then_by_label(labels, documents, roles, numbers, expected):
    found = describe(list(labels), *documents, roles=roles, numbers=numbers)
    assert " ".join(each.roles[0] if each.roles else "-" for each in found) == expected


def test_a_caller_is_the_same_under_a_new_id_label_or_prefix():
    call, found = RecordedCall(FeedOptions(roles=("caller", "agent"))), []
    renumbered = INBOUND.replace('aor="sip:+44', 'aor="sip:0')
    relabelled = sent_by((AGENT, 3), (CUSTOMER, 4)).replace('participant_id="', 'participant_id="x')
    for labels, document in [("12", INBOUND), ("12", renumbered), ("43", relabelled)]:
        call.update(list(labels), document.encode())
        found.append(call.describe(labels[0], {}, Dialog(), "dialog"))
    assert found[0].roles == ("caller",)
    assert not any(map(found[0].is_other_voice, found))


@pytest.mark.parametrize(
    "document",
    [
        "<recording>",
        '<!DOCTYPE r [<!ENTITY a "b">]><recording>&a;</recording>',
        "<?xml version='1.0' encoding='x'?><recording/>",
    ],
)
def test_metadata_that_cannot_be_read_says_so_and_the_labels_still_count(document):
    call = RecordedCall(FeedOptions(roles=("caller", "agent")))
    with pytest.raises(SourceError, match="metadata"):
        call.update(["1", "2"], document.encode())
    described = call.describe("2", {}, Dialog(), "dialog")
    assert (described.call, described.roles) == ("dialog", ("agent",))


@pytest.mark.parametrize(
    ("rule", "uri", "matches"),
    [
        ("2000-2499", "sip:2042@pbx", True),
        ("2000-2499", "sip:20420@pbx", False),
        ("2000..2499", "sip:2500@pbx", False),
        ("+44 (20) 7946-0*", "tel:+44-20-7946-0123;ext=1", True),
        ("442079460123", "sip:%2B442079460123;npdi@h;user=phone", True),
        ("555-0100", "sip:5550100@h", True),
        ("*@PBX.example", "sips:Sam:secret@pbx.example:5061", True),
        ("@pbx.example", "sip:1@pbx.example.net", False),
        ("sip:Agent-*", "agent-7@h", True),
        ("2???", "sip:anonymous@2042", False),
    ],
)
def test_agent_numbers(rule, uri, matches):
    assert (Party.parse(uri) in AgentNumbers.parse([rule])) == matches


@pytest.mark.parametrize("rule", ["2499-2000", "200..2499", "@"])
def test_a_range_that_makes_no_sense_is_refused(rule):
    with pytest.raises(SourceError, match="rising range"):
        AgentNumbers.parse([rule])


class _Trunk:
    transport, address = "udp", "127.0.0.1:5060"


class _Ports:
    def __init__(self):
        self.lent, self._numbers = set(), itertools.count(2, 2)

    def open(self, _receive):
        self.lent.add(number := next(self._numbers))
        return number

    def read(self, number, _now_s):
        assert number in self.lent

    def close(self, number):
        self.lent.remove(number)


_KEY = "crypto:1 AES_CM_128_HMAC_SHA1_80 inline:" + "A" * 40
_SDP = offer(audio_line(1), audio_line(2, 9, "sendonly", "RTP/SAVP 96", "rtpmap:96 L16/8000", _KEY))
_WORDS = [
    *b'\r\n \n : ; , < > " = \0 \xff 0 99999999999999999999 -1 %ff &#xD800;'.split(b" "),
    b" ",
]
_WORDS += [b"\r\n\r\n", b"\r\nm=audio 1 RTP/AVP 0", b";tag=", b"<send>s1</send>", b"\xc2\xb2"]
_WORDS += [b";boundary*=idna''x", b"\r\n--x y\r\n"]
EDITS = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 12), st.sampled_from(_WORDS)), max_size=4
)


def mutate(data, edits):
    for at, n_removed, added in edits:
        at %= len(data)
        data = data[:at] + added + data[at + n_removed :]
    return data


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["INVITE", "UPDATE", "ACK", "CANCEL", "INFO", "BYE"]),
            st.sampled_from([None, _SDP]),
            st.sampled_from([None, metadata(), DRAFT]),
            EDITS,
        ),
        max_size=4,
    ),
    EDITS,
)
def test_damaged_requests_get_whole_replies_and_never_keep_a_port(requests, first_edits):
    options = FeedOptions(roles=("caller", "agent"), agent_numbers=AgentNumbers.parse(["2042"]))
    ports, replies, session = _Ports(), [], Session(_Trunk())
    receiver, signalling = Receiver("test", options, None), Signalling(options)
    agent = UserAgent(Media("test", options, ports, receiver))
    for *request, edits in [("INVITE", _SDP, metadata(), first_edits), *requests]:
        data = mutate(session.message(*request, headers=["k: timer,siprec", "x: 90"]), edits)
        for sequence in (TEXT, 7):
            for port in signalling.read((0.0, bytes(12), sequence, data)):
                signalling.describe(("127.0.0.1", port), ("127.0.0.1", 1))
        if message := parse_message(data):
            agent.receive(message, Peer("127.0.0.1", "udp", "127.0.0.1", 5060, replies.append), 0)
        with contextlib.suppress(IndexError, UnicodeError):
            session.to = parse_message(replies[0]).header("to").encode().decode()
    assert all(find_message(reply) == (0, len(reply)) for reply in replies)
    agent.tick(10_000)
    assert (ports.lent, "stream_error" in notes_of(receiver.frames)) == (set(), False)
