"""What a running monitor can show besides its events."""

from dataclasses import dataclass

import msgspec

HEARTBEAT_S = 2.0  # how often a monitor shows that it is alive: to NATS, and by touching its log
LOST_AFTER_S = 10.0


class Meter(msgspec.Struct, array_like=True, gc=False):
    """Where one stream has got to, and how it sounds just now."""

    position_s: float
    level_db: float
    speaking: bool
    unanalysed_s: float = 0.0
    untranscribed_s: float = 0.0  # of speech, if its worker were to die now


@dataclass(frozen=True)
class Status:
    """Of the whole process."""

    n_streams: int
    n_shed: int
    n_waiting: int
    n_lost_packets: int
    n_kernel_drops: int
    lag_s: float
    problem: str | None  # why it is not healthy
    untranscribed_s: float = 0.0
