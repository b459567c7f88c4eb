"""The console's one SQLite file: an index of the logs, and what people have typed."""
