"""Read events back from a log or from NATS."""
