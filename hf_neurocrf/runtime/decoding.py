"""The choices in decoding."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels.queries import check_count
from hf_neurocrf.limits import check_positive
from hf_neurocrf.messages import argument, shortened
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.rules.rule_set import Rules
from hf_neurocrf.tags.spans import parse_tag

DECODERS = ("viterbi", "posterior", "legal-posterior", "beam")

_BEAM_SIZE = 8


@dataclass(frozen=True)
class Decoding:
    """How `Tagger` chooses tags. Their scores are the model's own posteriors, given what any rules force or forbid.

    Args:
        decoder: "viterbi", the most probable path; "posterior", each word's most probable label, which may break the
            scheme; "legal-posterior", the legal path whose expected number of right labels is highest;
            or "beam".
        beam_size: how many prefixes the beam decoder keeps; 8 by default.
        label_bias: nats added to a label, or to every label of a type, at each word. `{"O": -2}` finds more spans.
        threshold: spans, or words, whose posterior is lower than this are left out.
        outermost: whether to leave out each span that overlaps a longer one. Only a nested model finds any.
        rules: spans to force, phrases that are no spans, and types that occur once. They add to a bundle's own.

    Raises:
        NeuroCRFError: for an unknown decoder, or a value out of range.

    Examples:
        >>> from hf_neurocrf import Decoding
        >>> Decoding(label_bias={"O": -2}, threshold=0.3).decoder
        'viterbi'
    """

    decoder: str = "viterbi"
    beam_size: int | None = None
    label_bias: Mapping[str, float] = field(default_factory=dict)
    threshold: float = 0.0
    outermost: bool = False
    rules: Rules | None = None

    def __post_init__(self) -> None:
        if self.decoder not in DECODERS:
            raise NeuroCRFError(f"unknown decoder {self.decoder!r}: choose {', '.join(DECODERS)}")
        if self.beam_size is not None and self.decoder != "beam":
            raise NeuroCRFError(f"{argument('beam_size')} is for the beam decoder alone")
        if not (isinstance(self.threshold, Real) and 0 <= self.threshold <= 1):
            raise NeuroCRFError(f"the threshold must be a probability, from 0 to 1, got {self.threshold!r}")
        if self.outermost not in (True, False):
            raise NeuroCRFError(f"{argument('outermost')} must be true or false, got {self.outermost!r:.40}")
        if not isinstance(self.rules, Rules | None):
            raise NeuroCRFError(f"rules must be a Rules, and not the {type(self.rules).__name__}")
        biases = self.label_bias
        if not (isinstance(biases, Mapping) and all(map(_is_bias, biases.items()))):
            raise NeuroCRFError(
                f"{argument('label_bias')} must map labels to finite numbers, up to a million; got {biases!r}"
            )

    def check(self, labels: Labels, n_best: int | None = None, batch_size: int | None = None) -> None:
        """Raise unless these choices suit a model's labels, and can go with a number of best paths and a batch size."""
        self.bias_over(labels)
        if self.rules:
            self.rules.check(labels)
            if self.rules.once and (n_best is not None or self.decoder != "viterbi"):
                other = argument("decoder" if n_best is None else "n_best")
                raise NeuroCRFError(f"{argument('once')} finds the one best path: leave it out, or {other}")
        if self.beam_size is not None:
            check_count("the beam's width", self.beam_size, 1, 1)
        if n_best is not None:
            check_count("n", n_best, 1, 1)
            if self.decoder != "viterbi":
                raise NeuroCRFError(f"the n best paths are found exactly, and not by the {self.decoder} decoder")
        if batch_size:
            check_positive(batch_size, argument("batch_size"))

    def bias_over(self, labels: Labels) -> np.ndarray | None:
        """Return `label_bias` as an array (K,), or None if there is no bias. Raise if it names no label or type."""
        scheme, bias = labels.scheme, None
        for name, amount in self.label_bias.items():
            chosen = [
                name == label
                or scheme.meaning(tag) == scheme.meaning(name)
                or (scheme.has_spans and parse_tag(tag).type == name)
                for label, tag in zip(labels.names, labels.tags, strict=True)
            ]
            if not any(chosen):
                known = shortened(", ".join(labels.names))
                raise NeuroCRFError(f"the model has no label or type {name!r} to bias: {known}")
            bias = float(amount) * np.array(chosen) + (0.0 if bias is None else bias)
        return bias

    def best_path(self, chains: Chains) -> np.ndarray:
        """Decode a batch with this decoder, and return (B, T) label ids, -100 where masked. No bias is added."""
        if self.decoder == "viterbi":
            return chains.argmax()
        if self.decoder == "beam":
            return chains.beam_search(_BEAM_SIZE if self.beam_size is None else self.beam_size)
        return chains.posterior_argmax(legal=self.decoder == "legal-posterior")


def _is_bias(item: tuple[Any, Any]) -> bool:
    name, amount = item
    return isinstance(name, str) and name != "" and isinstance(amount, Real) and abs(float(amount)) <= 1e6


VITERBI = Decoding()  # the defaults
