"""Tagging with a trained model."""
