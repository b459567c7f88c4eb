"""Where clips are kept: a folder on each node, and NATS's object store for a fleet."""

Clip = tuple[str, bytes]  # a name, and audio or its transcript. A later one replaces it
