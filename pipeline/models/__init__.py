"""Encoders, their heads, the atlas, and the saved model."""
