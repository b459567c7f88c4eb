"""Events on NATS JetStream. Each run has a subject for its events and one for heartbeats."""
