"""Matching two shapes point for point: its network, targets, refinement and scores."""
