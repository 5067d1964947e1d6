"""Principal components of arrays, with or without gaps."""
