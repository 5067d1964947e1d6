"""The kernels, and expressions that combine them. No heavy imports: options are checked against these."""
