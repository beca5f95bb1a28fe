"""What a model knows of a word besides its id: hand features, and the templates that combine them into indicators."""
