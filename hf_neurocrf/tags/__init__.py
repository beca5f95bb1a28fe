"""Tags as strings: schemes, spans and scores."""
