"""`CRF`, which takes the place of `sklearn_crfsuite.CRF`. It needs neither torch nor scikit-learn."""

from hf_neurocrf.crfsuite.estimator import CRF

__all__ = ["CRF"]
