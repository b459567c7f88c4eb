"""Find out whose call a stream is, and when it was recorded."""
