"""Reading and writing tables, column roles and sample data."""
