"""Named rules from a TOML file: which calls alert how readily, and who is told."""
