"""Sources to monitors to sinks. The runner owns the clock, the queues, the workers and shutdown.

A source's thread hands frames to the `StreamTable`, which turns them into commands on a worker's
queue. That worker's `Dispatcher` sends it batches, and publishes the events that come back.
"""
