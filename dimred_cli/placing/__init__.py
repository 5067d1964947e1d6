"""Placing new rows on a map and predicting their cells, from predictors and arrays."""
