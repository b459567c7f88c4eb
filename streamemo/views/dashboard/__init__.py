"""The dashboard: `rows` ranks the calls, `layout` draws them, and `screen` shows that."""
