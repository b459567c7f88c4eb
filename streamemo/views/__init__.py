"""Calls and events as people see them: the terminal dashboard and the report."""
