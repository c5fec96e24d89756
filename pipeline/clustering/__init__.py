"""From features to pseudo-labels, and the figures that show their health. Never imports torch."""
