"""Settings, fitted models, the model file and the estimators."""
