"""Where clips are kept: a folder on each node, and NATS's object store for a fleet."""
