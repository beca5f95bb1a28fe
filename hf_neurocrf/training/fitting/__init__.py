"""Fitting a model with the stock Trainer: its arguments, callbacks and checkpoints."""
