"""The terminal dashboard: `layout` draws the calls, and `screen` keeps that up to date."""
