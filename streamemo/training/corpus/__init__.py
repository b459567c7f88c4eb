"""Stage 1: find labelled clips, and read their audio."""
