"""The CPU kernels, in numba."""

from hf_neurocrf.chain.cpu.launchers import beam_search, maxima, sample, segment_probabilities, sums, topk

__all__ = ["beam_search", "maxima", "sample", "segment_probabilities", "sums", "topk"]
