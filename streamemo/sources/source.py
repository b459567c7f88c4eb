"""What the runner needs from every source of audio."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from threading import Event

from streamemo.sources.frames import Emit


class SourceKind(Enum):
    FILE = auto()  # it can wait for its turn
    PIPE = auto()  # it can be slowed down, but should be read from the start
    MICROPHONE = auto()
    SERVER = auto()


class Source(ABC):
    """Making a source claims its port or device, so that a mistake shows before anything runs."""

    n_kernel_drops = 0  # packets that the operating system dropped
    is_full = False  # whether new calls must wait to be accepted

    def __init__(self, name: str, kind: SourceKind) -> None:
        self.name, self.kind = name, kind
        self.is_live = kind in (SourceKind.MICROPHONE, SourceKind.SERVER)  # its audio cannot wait

    @abstractmethod
    def run(self, emit: Emit, stop: Event) -> None:
        """Emit frames until the audio ends or `stop` is set. The runner closes the rest."""
