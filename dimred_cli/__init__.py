"""Dimensionality reduction with PCA and the GPLVM family."""
