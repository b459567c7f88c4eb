"""Link a call to the centre's own recorder."""

import re
from datetime import datetime
from string import Formatter
from urllib.parse import quote

from streamemo.errors import StreamemoError
from streamemo.tags import Tags, tag_key

_FIXED_HOST = re.compile(r"https?://[^/?#@{}\s]+[/?#]", re.I)


class RecordingUrl:
    """From a template such as `https://recorder.example.com/{began:%Y/%m}/{call}?agent={agent}`."""

    def __init__(self, template: str) -> None:
        if not _FIXED_HOST.match(template):
            raise StreamemoError(
                "--recording-url must begin with http:// or https:// and a fixed host, with no "
                "user or password, as in https://recorder.example.com/calls/{call}"
            )
        try:
            self._pieces = list(Formatter().parse(template))
        except ValueError as error:
            raise StreamemoError(f"--recording-url: {error}") from None

    def fill(self, call: str, name: str | None, began: datetime | None, tags: Tags) -> str | None:
        """`name` is that of its file. None if the call lacks something that the template needs."""
        url, values = "", {**tags, "call": call, "file": name}
        for literal, field, time_format, _ in self._pieces:
            url += literal
            if field is None:
                continue
            if tag_key(field) == "began" and began:
                url += quote(began.astimezone().strftime(time_format or "%Y-%m-%dT%H:%M:%S"), "/:")
            elif value := values.get(tag_key(field)):
                url += quote(value, "", errors="replace")
            else:
                return None
        return url
