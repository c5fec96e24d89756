"""From files to shapes: readers, layouts, sampling, pose and the Parquet store."""
