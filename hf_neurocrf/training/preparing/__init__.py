"""Preparing a run's data: checking it, holding some out, and splitting texts into passages."""
