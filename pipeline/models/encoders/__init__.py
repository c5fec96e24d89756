"""The networks that give local descriptors, and the batches that they read."""
