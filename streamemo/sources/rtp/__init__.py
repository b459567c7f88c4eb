"""RTP: packets are put in order, placed on a timeline and sorted into flows, with no I/O.

`server` and `capture` are the two shells that bring the packets.
"""
