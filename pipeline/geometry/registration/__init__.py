"""Real geometry: lays one shape over another and measures how far apart they are. NumPy only."""
