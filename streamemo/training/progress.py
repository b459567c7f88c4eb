"""How slow work says where it has got to."""

from collections.abc import Callable

# Called with the stage, the share of it that is done, and a few words on the present step.
Progress = Callable[[str, float, str], None]


def silent(stage: str, done: float, detail: str) -> None:
    """The default, for use from Python."""
