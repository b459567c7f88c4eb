"""Stage 3: weight the rows, and draw them with varied emotions and with baselines."""
