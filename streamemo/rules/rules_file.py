"""A rules file on disk, which may be edited while the monitor runs."""

from collections.abc import Sequence
from pathlib import Path

from streamemo.events import NoticeKind
from streamemo.rules.parsing import RulesError, parse_rules
from streamemo.rules.rule_book import RuleBook
from streamemo.sinks import Notify
from streamemo.text import count, encodable

LARGEST_BYTES = 100_000


class RulesFile:
    """`emotions` are the model's."""

    def __init__(self, path: Path, emotions: Sequence[str]) -> None:
        self._path, self._emotions = path, emotions
        self._seen = self._loaded = self._version()
        self.book = self._read()

    def reload(self, notify: Notify) -> None:
        """A change is read once it has stood from one call to the next, so never half saved."""
        before, self._seen = self._seen, self._version()
        if self._seen != before or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            self.book = self._read()
        except RulesError as error:
            notify(NoticeKind.RULES_ERROR, encodable(f"{error}. The rules stay as they were"))
        else:
            message = f"{self._path} was read again, and has {count(len(self.book.rules), 'rule')}"
            notify(NoticeKind.RULES_CHANGED, encodable(message))

    def _version(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _read(self) -> RuleBook:
        return read_rules(self._path, self._emotions)[0]


def read_rules(path: Path, emotions: Sequence[str]) -> tuple[RuleBook, str]:
    """With the file's text."""
    from streamemo.spreadsheet import read_text

    try:
        text = read_text(path, LARGEST_BYTES)
        return parse_rules(text, emotions), text
    except RulesError as error:
        raise RulesError(f"{path}{',' if str(error).startswith('line') else ':'} {error}") from None
    except ValueError as error:
        raise RulesError(str(error)) from None
