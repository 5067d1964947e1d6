"""Fitted models, how a table becomes one, and their file."""
