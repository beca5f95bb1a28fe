"""The classic CRF, whose scores are sums of sparse weights, and its fitting by L-BFGS. It needs no torch."""
