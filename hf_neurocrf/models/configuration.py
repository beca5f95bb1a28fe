"""The configuration of a tagger: its encoder's, nested, and its head's."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.shim import reference, write_shim
from hf_neurocrf.limits import MAX_LABELS
from hf_neurocrf.models.checks import check_rates, check_scales, check_sizes, own_fields
from hf_neurocrf.models.constraints import Constraints
from hf_neurocrf.models.heads import HEADS
from hf_neurocrf.tags.schemes import Scheme, get_scheme, scheme_of_labels

FORMAT_VERSION = 1


class NeuroCRFConfig(PreTrainedConfig):
    """The chain's states are exactly `id2label`.

    Args:
        text_config: the encoder's configuration.
        head: "full-rank", "low-rank" or "softmax".
        label_term: whether the full-rank head's pairs share a term for the label that they lead to.
        scheme: IO, IOB1, IOB2, BIOES, BILOU, BMES or plain. By default it is recognised from the labels.
        constrained: whether transitions that the scheme forbids are impossible. By default they are for the CRF heads.
        steps: what the chain runs over when neither `word_mask` nor `labels` says: "words" raises, because they cannot
            be told from ids, and "tokens" takes every attended token.
        classifier_dropout: on the encoder's output.
        transition_scale: how many times faster than the rest the transitions learn under Adam.
        lstm_size: units in each direction of a BiLSTM between the encoder and the head; 0 for none.
        feature_sizes, num_columns, feature_dim, column_dropout: of hand features that join a transformer's output, as
            for the small encoders, which take theirs as input. `build_model` sets the first two.
        encoder_width: the size of the encoder's output, where it is not `text_config.hidden_size`.
        encoder_window: the most tokens the encoder sees at once. Longer rows are encoded in overlapping windows.
        base_model_id: the Hub model that the encoder came from, for the card.
        data_scheme, data_columns: the scheme and the columns of the training file, for the command line.
    """

    model_type = "neurocrf"
    sub_configs: ClassVar[dict[str, Any]] = {"text_config": AutoConfig}
    has_no_defaults_at_init: ClassVar[bool] = True
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["hidden_states", "attentions"]

    text_config: Any = None
    head: str = "low-rank"
    label_term: bool = True
    scheme: str | None = None
    constrained: bool | None = None
    steps: str = "words"
    classifier_dropout: float = 0.1
    transition_scale: float = 100.0
    lstm_size: int = 0
    feature_sizes: list[int] | tuple[int, ...] = ()
    num_columns: int = 0
    feature_dim: int = 16
    column_dropout: float = 0.2
    encoder_width: int | None = None
    encoder_window: int | None = None
    base_model_id: str | None = None
    data_scheme: str | None = None
    data_columns: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise NeuroCRFError(f"this model has format version {self.format_version}: upgrade hf-neurocrf to open it")
        if self.head not in HEADS:
            raise NeuroCRFError(f"unknown head {self.head!r}: choose from {', '.join(HEADS)}")
        if self.steps not in ("words", "tokens"):
            raise NeuroCRFError(f"steps must be 'words' or 'tokens', got {self.steps!r}")
        if self.encoder_window is not None and self.encoder_window < 4:
            raise NeuroCRFError(f"encoder_window must be at least 4, got {self.encoder_window}")
        check_sizes(self, "lstm_size", least=0)
        check_sizes(self, "feature_dim")
        check_scales(self, "transition_scale")
        check_rates(self, "classifier_dropout", "column_dropout")
        if isinstance(self.text_config, dict):
            # An implementation may name a Hub repository of kernels, which a saved config must not make us run.
            saved = {key: value for key, value in self.text_config.items() if "_implementation" not in key}
            self.text_config = AutoConfig.for_model(**saved)
        # Otherwise a live encoder's implementations are reset, and its padded batches are silently wrong.
        for choice in ("attn_implementation", "experts_implementation"):
            kwargs.setdefault(choice, {"text_config": getattr(self.text_config, f"_{choice}", None)})
        super().__post_init__(**kwargs)
        self.label2id = {label: index for index, label in enumerate(self.labels)}
        self.scheme = self.tag_scheme.name
        tagger = reference("NeuroCRFForTokenClassification")
        self.auto_map = {
            "AutoConfig": reference("NeuroCRFConfig"),
            "AutoModel": tagger,
            "AutoModelForTokenClassification": tagger,
        }
        if self.constrained is None:
            self.constrained = self.head != "softmax"

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if (found := config_dict.get("model_type", cls.model_type)) != cls.model_type:
            raise NeuroCRFError(
                f"this is a {found} checkpoint, not a NeuroCRF: put a head on it with from_encoder_pretrained"
            )
        saved = {key: value for key, value in config_dict.items() if "_implementation" not in key}
        if saved.get("head") == "full-rank":
            saved.setdefault("label_term", False)  # a config that does not name it was saved with no such weights
        return super().from_dict(saved, **kwargs)

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        write_shim(save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Loading through the shim calls this. The stock method would make the next save copy our source files."""

    @property
    def labels(self) -> list[str]:
        return _labels_in_order(self.id2label or {})

    @property
    def has_word_layers(self) -> bool:
        return bool(self.lstm_size or self.feature_sizes)

    @property
    def tag_scheme(self) -> Scheme:
        return scheme_of_labels(self.labels, self.scheme)

    @property
    def data_tag_scheme(self) -> Scheme:
        """That of the training data, in which tags are written back."""
        return get_scheme(self.data_scheme) if self.data_scheme else self.tag_scheme

    @property
    def constraints(self) -> Constraints:
        return self._constraints(self.labels, self.scheme)

    def _constraints(self, labels: list[str], scheme: str | None) -> Constraints:
        return Constraints.from_labels(labels, scheme) if self.constrained else Constraints.none(len(labels))

    def __setattr__(self, key: str, value: Any) -> None:
        if key == "id2label" and self.id2label and value and _labels_in_order(value) != self.labels:
            self._rename_labels(_labels_in_order(value))
        super().__setattr__(key, value)

    def _rename_labels(self, labels: list[str]) -> None:
        suggested = scheme_of_labels(labels)
        same_prefixes = set(suggested.prefixes) == set(self.tag_scheme.prefixes)  # IOB1's labels suggest IOB2
        scheme = self.scheme if same_prefixes and suggested.has_spans == self.tag_scheme.has_spans else suggested.name
        if not self._constraints(labels, scheme).equals(self.constraints):
            raise NeuroCRFError(
                "these labels allow other transitions than the ones the model was built with: "
                "give a new model its labels= or id2label= in from_encoder_pretrained, "
                "and a trained one more with model.extended(labels)"
            )
        self.scheme = scheme
        self.label2id = {label: index for index, label in enumerate(labels)}


OWN_FIELDS = own_fields(NeuroCRFConfig)


def _labels_in_order(id2label: dict[Any, str]) -> list[str]:
    by_id = {int(index): label for index, label in id2label.items()}
    if len(by_id) > MAX_LABELS:
        raise NeuroCRFError(f"{len(by_id):,} labels are more than the limit of {MAX_LABELS:,}")
    labels = [by_id.get(index) for index in range(len(by_id))]
    names = [label for label in labels if isinstance(label, str)]
    if len(set(names)) != len(labels):
        raise NeuroCRFError(f"labels must be distinct strings, numbered from 0 without gaps; got {by_id!r:.200}")
    return names
