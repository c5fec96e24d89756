"""Meshes, clouds and graphs in memory: sampling, frames, surface operators and registration."""
