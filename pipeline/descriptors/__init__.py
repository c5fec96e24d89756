"""The trained model and its uses: search, groups and duplicates."""
