"""A run's shapes, and what is asked of them: search, groups, duplicates and adding."""
