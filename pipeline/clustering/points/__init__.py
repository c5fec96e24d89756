"""Pseudo-labels of points: maps between shapes, found by descriptors and mended by geometry."""
