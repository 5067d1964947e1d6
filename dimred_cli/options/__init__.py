"""Every option of a model or a reader, declared once, with its rules and defaults. No heavy imports."""
