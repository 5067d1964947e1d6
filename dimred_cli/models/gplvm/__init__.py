"""The GPLVM family."""
