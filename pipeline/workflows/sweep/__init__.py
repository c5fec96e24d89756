"""A grid of runs, and the comparison of them."""
