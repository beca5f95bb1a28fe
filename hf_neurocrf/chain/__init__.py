"""The mathematics of the linear chain. B is the number of sentences, T of positions and K of labels."""

from hf_neurocrf.chain.distribution import Backend, ChainCRF
from hf_neurocrf.chain.potentials import NO_TAG

__all__ = ["NO_TAG", "Backend", "ChainCRF"]
