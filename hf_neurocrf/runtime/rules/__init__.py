"""Rules that take part in decoding: terms and patterns, phrases that are no spans, and types that occur once."""
