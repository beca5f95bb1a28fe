"""The CPU back end: numba kernels, bound to torch."""

from hf_neurocrf.chain.cpu.launchers import segment_probabilities
from hf_neurocrf.chain.cpu.operators import argmax, log_partition, log_prob, marginals, max_marginals

__all__ = ["argmax", "log_partition", "log_prob", "marginals", "max_marginals", "segment_probabilities"]
