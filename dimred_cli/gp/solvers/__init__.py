"""Ways to compute the likelihood of one view, behind one interface."""
