"""What is done to rows before any model sees them: counts made comparable, and batches taken out."""
