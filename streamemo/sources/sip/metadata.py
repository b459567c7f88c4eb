"""SIPREC's metadata (RFC 7865), and its drafts, which several border controllers still send."""

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from streamemo.errors import SourceError
from streamemo.sources.sip.parties import Party

MOST_PARTIES = MOST_STREAMS = 64  # past these, the oldest are forgotten
_ID_TAGS = {"sipsessionid": "sip_session_id", "ucid": "ucid"}


class Metadata:
    """What the documents of one recording have said so far. Each may give all or only changes."""

    def __init__(self) -> None:
        self.session: str | None = None
        self.call_id: str | None = None  # of the call that is recorded; only some makers give it
        self.tags: dict[str, str] = {}
        self.parties: dict[str, Party] = {}  # these four are by the document's own ids
        self.present: set[str] = set()  # the parties that have not left
        self._labels: dict[str, str] = {}
        self._sends: dict[str, set[str]] = {}
        self.mixed: set[str] = set()  # labels

    @property
    def labels(self) -> list[str]:
        return list(self._labels.values())

    def senders(self, label: str | None) -> list[str]:
        """The ids of the parties whose voices are in this stream. In a hold there may be none."""
        streams = {stream for stream, own in self._labels.items() if own == label}
        return [party for party, sent in self._sends.items() if sent & streams]

    def update(self, document: bytes) -> None:
        root = _parse(document)
        if _text(root, "datamode").lower() != "partial":
            self._sends, self.present = {}, set()
        left = set()
        for element in root.iter():
            self._take_ids(element)
            if element.tag == "stream" and (label := _text(element, "label")):
                self._labels[_id(element, "stream")] = label
                self.mixed.discard(label)
                self.mixed |= {label} if _text(element, "mode").lower() == "mixed" else set()
            elif element.tag.startswith("participant"):
                self._take_party(element)
                left |= {_id(element, "participant")} if _has_left(element) else set()
        self._labels = dict(list(self._labels.items())[-MOST_STREAMS:])
        self.mixed &= set(self.labels)
        self.parties = dict(list(self.parties.items())[-MOST_PARTIES:])
        self.present = (self.present - left) & self.parties.keys()
        self._sends = {party: sent for party, sent in self._sends.items() if party in self.present}

    def _take_ids(self, element: Element) -> None:
        if element.tag == "session":
            self.session = self.session or _id(element, "session")
        elif element.tag == "callid":
            self.call_id = self.call_id or _text(element)
        elif element.tag == "header" and element.get("label", "").lower() == "call-id":
            self.call_id = self.call_id or _text(element, "value")
        elif element.tag in _ID_TAGS:
            self.tags.setdefault(_ID_TAGS[element.tag], _text(element).partition(";")[0])

    def _take_party(self, element: Element) -> None:
        """A `participant`, or its association with the session or with streams."""
        party = _id(element, "participant")
        if element.tag == "participant":
            uris = [name.get("aor", "") for name in element.findall("nameid")]
            uri = next(filter(None, [*uris, _text(element, "aor")]), None)
            self.parties[party] = Party.parse(uri) if uri else self.parties.get(party, Party(""))
        sent = {stream for send in element.findall("send") for stream in _texts(send)}
        self.present.add(party)
        if sent or element.tag == "participantstreamassoc" or element.find("recv") is not None:
            self._sends[party] = set() if _text(element, "disassociate-time") else sent


def _parse(document: bytes) -> Element:
    """Its names are in lower case, and have no namespace."""
    try:
        root = ElementTree.fromstring(
            document.strip(b"\0 \t\r\n"), ElementTree.XMLParser(target=_NoDoctype())
        )
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise SourceError(f"its metadata is not XML that can be read ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE")  # whose entities could make a little text huge


def _has_left(element: Element) -> bool:
    """A party that has come back keeps the time at which it left."""
    left = _text(element, "disassociate-time")
    is_of_call = element.tag != "participantstreamassoc"
    return is_of_call and bool(left) and left >= _text(element, "associate-time")


def _id(element: Element, kind: str) -> str:
    return (element.get(f"{kind}_id") or element.get("id") or "").strip()


def _text(element: Element, path: str = ".") -> str:
    return (element.findtext(path) or "").strip()


def _texts(element: Element) -> Iterator[str]:
    """Its own, and those of the elements in it."""
    return filter(None, (each.text and each.text.strip() for each in [element, *element]))
