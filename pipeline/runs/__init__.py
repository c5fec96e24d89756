"""A run's folder: its plan, its record, its results, and their migrations."""
