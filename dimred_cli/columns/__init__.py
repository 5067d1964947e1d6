"""From a table's columns to a model's arrays, and back."""
