"""The example phrases with which users add a kind of cue, or add to a built-in one."""

from typing import NamedTuple


class Phrases(NamedTuple):
    examples: tuple[str, ...] = ()
    look_alikes: tuple[str, ...] = ()  # which are not that cue


Examples = dict[str, Phrases]  # by kind
