"""Fitting a GP's parameters: the recipe, and the stages that carry it out."""
