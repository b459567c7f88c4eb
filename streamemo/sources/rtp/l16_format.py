"""Find the rate and channels of L16 from its packets' timing, where its type cannot be trusted.

Types 10 and 11 stand for 44.1 kHz, but Asterisk sends 8 kHz mono under them.
"""

import statistics
from collections.abc import Sequence
from itertools import pairwise

from streamemo.sources.rtp.packet import Packet
from streamemo.sources.rtp.payloads import Payload, parse_rtpmap
from streamemo.sources.rtp.reorder import distance

MEASURE_S, MOST_MEASURED = 1.0, 500
USUAL_PACKET_S = 0.02
TOLERANCE = 0.12  # senders burst
_RATES = (8000, 12000, 16000, 24000, 32000, 44100, 48000)


def measure_l16(packets: Sequence[Packet], labelled: Payload) -> Payload:
    steps = [
        (distance(b.timestamp, a.timestamp, 32), len(a.payload))
        for a, b in pairwise(packets)
        if distance(b.sequence, a.sequence, 16) == 1
    ]
    n_ticks, n_bytes = statistics.mode(steps) if steps else (0, 0)
    if n_ticks <= 0 or n_bytes not in (2 * n_ticks, 4 * n_ticks):
        return labelled
    times = [packet.arrived_s - packets[0].arrived_s for packet in packets]
    ticks = [distance(packet.timestamp, packets[0].timestamp, 32) for packet in packets]
    pace = statistics.linear_regression(times, ticks).slope if max(times) > MEASURE_S / 4 else 0
    # A sender that is not keeping real time shows only the size of its packets.
    likely = [rate for rate in _RATES if rate * USUAL_PACKET_S == n_ticks] + [labelled.clock_hz]
    on_time = [rate for rate in (*likely, *_RATES) if abs(pace / rate - 1) < TOLERANCE]
    return parse_rtpmap(f"L16/{(on_time or likely)[0]}/{n_bytes // n_ticks // 2}")
