"""The common spellings of each emotion."""

_SPELLINGS = {
    "anger": "ang angry mad",
    "boredom": "bor bored",
    "disgust": "dis disgusted",
    "fear": "fea fearful afraid scared anxiety anxious",
    "happiness": "hap happy joy joyful",
    "neutral": "neu neutrality",
    "sadness": "sad",
    "surprise": "sur surprised",
}
_CANONICAL = {word: name for name, words in _SPELLINGS.items() for word in words.split()}


def canonical_label(text: str) -> str:
    """`Angry`, `ANG` and `anger` are `anger`. A corpus's own labels are only put in lower case."""
    label = " ".join(text.lower().split()).rstrip(".")
    return _CANONICAL.get(label, label)
