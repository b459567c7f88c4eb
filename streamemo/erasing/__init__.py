"""Remove calls from logs: `choice` says which lines, and `rewriting` takes them out."""
