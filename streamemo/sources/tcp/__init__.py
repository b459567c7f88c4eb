"""Feeds over TCP. Each protocol is a `Session` with no I/O; `server` owns the sockets."""
