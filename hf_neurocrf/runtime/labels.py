"""What tagging must know of a model's labels."""

from typing import Any, NamedTuple

from hf_neurocrf.tags.label_lists import FILLER, usual_tags, with_fillers
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import parse_tag


class Labels(NamedTuple):
    """A model's labels, in the order of their ids."""

    names: list[str]  # with `FILLER` for a filler beside bare types, which its name alone does not show
    scheme: Scheme
    data_scheme: Scheme  # the training data's, in which tags are written
    constrained: bool  # whether transitions that `scheme` forbids are impossible
    layers: int = 1  # of spans, each a chain over these labels

    @property
    def tags(self) -> list[str]:
        """What each of `names` stands for, in the usual spelling."""
        return usual_tags(self.names, self.scheme.name)

    @property
    def types(self) -> list[str]:
        """The types of span that the labels mark, in order."""
        return sorted({kind for tag in self.tags if tag != FILLER and (kind := parse_tag(tag).type) is not None})

    @classmethod
    def of(cls, config: Any) -> "Labels":
        """Take them from a `NeuroCRFConfig`."""
        names = with_fillers(config.labels, config.fillers)
        return cls(names, config.tag_scheme, config.data_tag_scheme, bool(config.constrained), config.span_layers)
