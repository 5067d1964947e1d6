"""Starts, optimizers, relocation and the embedding of new rows."""
