"""Recordings in files and pipes. `reader` serves `listen`, training and evaluation alike."""
