"""Data sets: ingest, layouts, labels, the Parquet store and the operator cache."""
