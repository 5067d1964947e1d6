"""Kernels, latents, priors and solvers: array functions with no I/O."""
