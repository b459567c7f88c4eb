"""Where clips are kept: a folder on each node, and NATS's object store for a fleet."""

Clip = tuple[str, bytes]  # a name and a WAV file. A later one of the same name replaces it
