"""Give each stream a name that is unique in the run."""

from collections import Counter

from streamemo.sources.frames import Open
from streamemo.sources.source import Source, SourceKind
from streamemo.text import encodable


class StreamNames:
    def __init__(self) -> None:
        self._n_uses: Counter[str] = Counter()

    def assign(self, source: Source, opened: Open) -> tuple[str, str | None]:
        """The stream's name, and its call's."""
        name, call = encodable(opened.name), opened.call and encodable(opened.call)
        if source.kind is SourceKind.SERVER:  # it may run for months, so names are not remembered
            return f"{name}#{opened.stream}", call
        self._n_uses[name] += 1
        if (n_uses := self._n_uses[name]) == 1:
            return name, call
        is_named_for_file = opened.call == opened.source  # as the channels of a recording are
        return f"{name}#{n_uses}", f"{call}#{n_uses}" if is_named_for_file else call
