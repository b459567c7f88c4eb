"""Adapt a model to a site's own clips and calls. `adapt.py` has the steps in order."""
