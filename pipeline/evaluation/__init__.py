"""Scores of a model, with labels and without."""
