"""What a model needs on the Hub: a card, a loading shim, and a way up."""
