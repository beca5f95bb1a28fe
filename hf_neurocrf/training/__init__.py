"""Building models from data, and recipes for the stock Trainer."""
