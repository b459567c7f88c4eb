"""A SIPREC recording server (RFC 7866). Only `server`, `transport` and `ports` do I/O."""
