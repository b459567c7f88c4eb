"""Stage 2: send clips down simulated lines, extract their features, and project those."""
