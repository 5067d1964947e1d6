"""The formulas: covariances, latents, priors, solvers and predictors. Array functions with no I/O."""
