"""Descriptors of 3D shapes, learned without labels by deep clustering."""
