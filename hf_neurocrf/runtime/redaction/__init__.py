"""Masking what may be in a span, at a threshold that can be chosen for a miss rate."""
