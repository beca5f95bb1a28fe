"""Learning from a slower model's tags for raw texts."""
