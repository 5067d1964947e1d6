"""GPy's counterparts of our kernels and models, and fitting with them."""
