"""A caller's sentences, and the file of them that is kept beside a clip."""

from collections import Counter

import msgspec

_CUE_NAMES = {
    "manager": "a request for a manager",
    "cancel": "talk of cancelling",
    "legal": "a legal threat",
    "abuse": "abuse",
    "angry": "words of anger",
}


class Sentence(msgspec.Struct, frozen=True, gc=False):
    """Its times are on its stream's timeline, and its numbers have been masked."""

    start: float
    end: float
    text: str
    cues: tuple[str, ...] = ()


class Transcript(msgspec.Struct):
    sentences: list[Sentence]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1)

    @staticmethod
    def from_json(data: bytes) -> Transcript:
        """Raises ValueError if it is not one."""
        return msgspec.json.decode(data, type=Transcript)


def describe_cue(kind: str) -> str:
    return _CUE_NAMES.get(kind) or f"the cue {kind}"


def describe_counts(cues: Counter[str]) -> str:
    """`manager 2, cancel 1`."""
    return ", ".join(
        f"{kind} {n:,}" for kind, n in sorted(cues.items(), key=lambda pair: (-pair[1], pair[0]))
    )
