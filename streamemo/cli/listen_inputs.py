"""Make the sources and the tagger that `listen`'s arguments ask for."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

from streamemo.errors import SourceError, StreamemoError
from streamemo.sources.folder import Contents
from streamemo.sources.frames import Emit
from streamemo.sources.opening import is_path, open_path, open_source
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.reader import overridden_suffixes
from streamemo.sources.source import Source, SourceKind
from streamemo.tagging.dates import DateOrder
from streamemo.tagging.name_pattern import NamePattern
from streamemo.tagging.policy import TagPolicy, parse_globs
from streamemo.tagging.recording_url import RecordingUrl
from streamemo.tagging.tagger import Tagger
from streamemo.tags import MOST_TAGS, parse_tag


def make_tagger(
    tags: Sequence[str],
    *,
    keep: Sequence[str],
    drop: Sequence[str],
    secrets: Sequence[str],
    name_pattern: str | None,
    call_list: Path | None,
    date_order: DateOrder | None,
    recording_url: str | None,
) -> Tagger:
    policy = TagPolicy(parse_globs(keep), parse_globs(drop), secrets)
    common = dict(map(parse_tag, tags))
    if len(common) > MOST_TAGS:
        raise StreamemoError(f"a call may have {MOST_TAGS} tags, not {len(common)}")
    for key, value in common.items():
        if policy.is_secret(key, value):
            raise StreamemoError(f"the tag {key} looks like a secret, and tags are logged")
    tagger = Tagger(
        common,
        policy,
        NamePattern(name_pattern) if name_pattern else None,
        recording_url=RecordingUrl(recording_url) if recording_url else None,
    )
    if call_list is None:
        return tagger
    from streamemo.tagging.call_list import CallList

    return replace(tagger, call_list=CallList(call_list, date_order))


def open_sources(
    texts: Sequence[str], options: FeedOptions, pattern: NamePattern | None
) -> tuple[list[Source], Contents]:
    """Also returns what was found in any folders."""
    folders, named = Contents(), list[str | Path]()
    for text in texts:
        if is_path(text) and os.path.isdir(text):
            n_before = len(folders.paths)
            folders.add(Path(text))
            named += folders.paths[n_before:]
        else:
            named.append(Path(text) if is_path(text) else text)
    if not named:
        raise SourceError(f"there are no recordings or captures under {', '.join(texts)}")
    suffixes = overridden_suffixes(list(map(str, named)), options)
    options = replace(options, overridden_suffixes=suffixes)
    sources = [
        open_file(each, options, pattern) if isinstance(each, Path) else open_source(each, options)
        for each in named
    ]
    return sources, folders


def open_file(path: Path, options: FeedOptions, pattern: NamePattern | None) -> Source:
    """The pattern may give its `call` and its `role`."""
    reading = pattern.read(Path(os.path.abspath(path))) if pattern else None
    fields = reading[0] if reading else {}
    if pattern and "role" in pattern.keys and not fields.get("role"):
        return _Refused(path, "its name gives no role for --name-pattern, so it may be an agent's")
    try:
        options = options.with_call_parameters({key: fields.get(key) for key in ("call", "role")})
    except SourceError as error:
        return _Refused(path, str(error))
    return open_path(path, options)


class _Refused(Source):
    """It fails in its turn, so that the others go on."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(str(path), SourceKind.FILE, path)
        self._reason = reason

    def run(self, emit: Emit, stop: Event) -> None:
        raise SourceError(self._reason)
