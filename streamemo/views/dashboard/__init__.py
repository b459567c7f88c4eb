"""The terminal dashboard: `floor` folds events into state, `view` draws it, `screen` runs it."""
