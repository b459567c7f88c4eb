"""RTP: packets are put in order, placed on a timeline and sorted into flows.

Only `sockets` and `server` do I/O. Captures and SIPREC bring their own packets.
"""
