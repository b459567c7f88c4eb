"""Sources to monitors to sinks. The runner owns the clock, the queues, the workers and shutdown.

A source's thread hands frames to the `Runner`, which sorts them into `Lane`s. Each lane's thread
passes batches to its `Worker`, where the monitors are, and publishes the events that come back.
"""
