"""Packet captures, from a file or live from a mirror port. Only `reader` and `pcap` do I/O."""
