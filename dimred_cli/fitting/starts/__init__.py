"""Where the rows start."""
