"""Building the model and the tokenizer that a run starts from."""
