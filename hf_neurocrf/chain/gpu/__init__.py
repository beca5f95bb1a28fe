"""The GPU kernels, in Triton."""

from hf_neurocrf.chain.gpu.launchers import maxima, sums

__all__ = ["maxima", "sums"]
