"""Classifies a collection from a few labels. The labels never reach the training of descriptors."""
