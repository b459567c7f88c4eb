"""One stream's samples in, its events out. Nothing here does I/O or reads a clock."""
