"""What each source of labels speaks for, and how several become one corpus."""
