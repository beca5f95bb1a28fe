"""The configuration of a tagger: its head's settings, with its encoder's config nested inside."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, ClassVar
from weakref import WeakSet

from huggingface_hub.dataclasses import validated_field
from transformers import AutoConfig, PreTrainedConfig

from hf_neurocrf.encoders.config_fields import Number, derived, own_fields, rate, scale, setting, size, validated
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.saving import FORMAT_VERSION
from hf_neurocrf.hub.shim import reference, write_shim
from hf_neurocrf.limits import MAX_LABELS, checked_layers
from hf_neurocrf.messages import argument
from hf_neurocrf.models.constraints import Constraints
from hf_neurocrf.models.heads import HEADS, Head
from hf_neurocrf.tags.label_lists import FILLER, bare_fillers, usual_tags, with_fillers, with_position_last
from hf_neurocrf.tags.schemes import SCHEMES, Scheme, get_scheme, scheme_of_model
from hf_neurocrf.tags.spans import OUTSIDE

logger = logging.getLogger(__name__)

MODELS: WeakSet[Any] = WeakSet()
"""Every tagger in this process, so that a config which is given other labels can find its own."""
_AS_READ = "_as_read"
# Scripts read these from a stock tagger's config. With `vocab_size`, PEFT would open the backbone's config as ours.
_ENCODER_SIZES = ("hidden_size", "max_position_embeddings", "num_attention_heads", "num_hidden_layers")


def _check_format_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise NeuroCRFError(f"this model has format version {version}: upgrade hf-neurocrf to open it")


def _check_head(head: str) -> None:
    if head not in HEADS:
        raise NeuroCRFError(f"unknown head {head!r}: choose from {', '.join(HEADS)}")


@validated
class NeuroCRFConfig(PreTrainedConfig):
    """The settings of a `NeuroCRFForTokenClassification`. The chain's states are exactly the labels of `id2label`.

    `from_encoder_pretrained` and `build_model` take these fields as arguments, and make the config for you.

    Args:
        text_config: the encoder's configuration. Its sizes, such as `hidden_size`, can be read from this config too.
        id2label: the labels, numbered from 0. Assigning as many others later changes the model's constraints too.
            PER-B means B-PER, and beside span tags a filler such as PAD, UNK or X is never predicted.
        head: "low-rank", "full-rank" or "softmax".
        label_term: whether the full-rank head's pairs share a term for the label that they lead to.
        span_layers: how many chains share the encoder and the labels, each for one layer of spans that overlap,
            innermost first. `train` and `build_model` choose it from the data.
        scheme: IO, IOB1, IOB2, BIOES, BILOU, BMES or plain. By default it is recognised from the labels.
        fillers: the labels that are fillers beside bare types, as PAD is in O, PER, PAD. They are recognised along
            with the scheme: if that is named, every such label is a type.
        constrained: whether transitions that the scheme forbids are impossible. By default they are for the CRF heads.
        steps: what to do when a call has neither `word_mask` nor `labels` to say where words begin. "words" raises,
            and "tokens" makes every attended token a step of the chain.
        classifier_dropout: dropout on the encoder's output.
        transition_scale: how many times as fast as the other weights the transitions learn under Adam.
        lstm_size: units in each direction of a BiLSTM between the encoder and the head, or 0 for none.
        feature_sizes, num_columns: how many values each of a transformer's hand features has, and how many of them
            are columns of the data. `build_model` sets both. A small encoder's own config has these fields instead.
        feature_dim: dimensions of the embedding of each of those hand features.
        column_dropout: the chance that training hides a sentence's columns, such as POS, which raw text lacks.
        encoder_width: the size of the encoder's output, where it is not `text_config.hidden_size`.
        encoder_window: the most tokens that the encoder sees at once. Longer rows are encoded in overlapping windows.
        trained_layers: the layers before the last that `from_token_classifier` kept, by the stock class's names.
        base_model_id: the Hub model that the encoder came from, for the model card.
        data_scheme: the training data's scheme, in which `Tagger` writes tags.
        data_columns: the training file's columns, which `neurocrf evaluate` reads by default.
        data_digests: a digest of each file that `train` trained or validated on, by which redaction refuses that file.
        splitting: the fields of the `Splitting` to use with a tokenizer that has none of its own.
        format_version: the version of the saved format. A later one than this package knows is refused.

    Raises:
        NeuroCRFError: if a value is of the wrong type or out of range, or the labels do not fit the scheme.

    Examples:
        >>> from transformers import BertConfig
        >>> from hf_neurocrf import NeuroCRFConfig
        >>> config = NeuroCRFConfig(text_config=BertConfig(), id2label={0: "O", 1: "B-PER", 2: "I-PER"})
        >>> config.head, config.scheme, config.constrained
        ('low-rank', 'IOB2', True)
    """

    model_type = "neurocrf"
    sub_configs: ClassVar[dict[str, Any]] = {"text_config": AutoConfig}
    has_no_defaults_at_init: ClassVar[bool] = True
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["hidden_states", "attentions"]

    # Fields are checked in order. The version is first, because a later format may give the others new values.
    format_version: int = validated_field(_check_format_version, default=FORMAT_VERSION, metadata={"derived": True})
    text_config: Any = derived(None)
    head: str = validated_field(_check_head, default="low-rank", metadata={"expected": "a name"})
    # A saved config may hold 0 or 1 for true or false.
    label_term: bool | int = setting(True, "true or false", lambda value: value in (0, 1))
    span_layers: int = validated_field(checked_layers, default=1, metadata={"expected": "a whole number"})
    scheme: str | None = setting(None, "a name")
    fillers: list[str] | tuple[str, ...] = derived(())
    constrained: bool | int | None = setting(None, "true or false", lambda value: value in (0, 1))
    steps: str = setting("words", "'words' or 'tokens'", lambda steps: steps in ("words", "tokens"))
    classifier_dropout: Number = rate(0.1)
    transition_scale: Number = scale(100.0)
    lstm_size: int = size(0, least=0)
    feature_sizes: list[int] | tuple[int, ...] = derived(())
    num_columns: int = derived(0)
    feature_dim: int = size(16)
    column_dropout: Number = rate(0.2)
    encoder_width: int | None = derived(None)
    encoder_window: int | None = setting(None, "a whole number of at least 4", lambda tokens: tokens >= 4)
    trained_layers: list[str] | tuple[str, ...] = derived(())
    base_model_id: str | None = None
    data_scheme: str | None = None
    data_columns: dict[str, Any] | None = None
    data_digests: list[str] | tuple[str, ...] = derived(())
    splitting: dict[str, Any] | None = derived(None)

    def __post_init__(self, **kwargs: Any) -> None:
        if isinstance(self.text_config, dict):
            self.text_config = AutoConfig.for_model(**_without_implementations(self.text_config))
        # Transformers would reset a loaded encoder's implementations, and its padded batches would be silently wrong.
        for choice in ("attn_implementation", "experts_implementation"):
            kwargs.setdefault(choice, {"text_config": getattr(self.text_config, f"_{choice}", None)})
        super().__post_init__(**kwargs)
        self.label2id = {label: index for index, label in enumerate(self.labels)}
        if not self.scheme:
            self.fillers = _recognised_fillers(self.labels)
        self.scheme = self.tag_scheme.name
        if self.span_layers > 1 and not (self.tag_scheme.has_spans and OUTSIDE in self.tags):
            raise NeuroCRFError(f"{argument('span_layers')} is for the labels of spans, with O among them")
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
        """Make a config from the contents of a saved `config.json`. `kwargs` replace its values.

        Raises:
            NeuroCRFError: if it is another kind of model's config.
        """
        if (found := config_dict.get("model_type", cls.model_type)) != cls.model_type:
            raise NeuroCRFError(
                f"this is a {found} checkpoint, not a NeuroCRF: put a head on it with from_encoder_pretrained"
            )
        saved = _without_implementations(config_dict)
        if saved.get("head") == "full-rank":
            saved.setdefault("label_term", False)  # a config without this field was saved without those weights
        count = len(kwargs.get("id2label") or ()) or kwargs.get("num_labels")
        if count and count != len(saved.get("id2label") or ()):  # the saved labels and their scheme give way
            id2label = kwargs.get("id2label") or {index: f"LABEL_{index}" for index in range(count)}
            saved |= {"id2label": id2label, "scheme": None, "data_scheme": None}
        loaded: Any = super().from_dict(saved, **kwargs)
        setattr(loaded[0] if isinstance(loaded, tuple) else loaded, _AS_READ, deepcopy(config_dict))
        return loaded

    @property
    def as_read(self) -> dict[str, Any] | None:
        """The contents of the `config.json` that this config was made from, if it was."""
        return vars(self).get(_AS_READ)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as they are saved. `span_layers` is among them only if there are several."""
        unsaved = (_AS_READ,) if self.span_layers > 1 else (_AS_READ, "span_layers")
        return {name: value for name, value in super().to_dict().items() if name not in unsaved}

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        """Write `config.json`, and the small file that lets `trust_remote_code=True` find this package."""
        write_shim(save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing. `trust_remote_code=True` calls this, and the stock method would make saves copy our source."""

    @property
    def labels(self) -> list[str]:
        """The labels, in the order of their ids."""
        return _labels_in_order(self.id2label or {})

    @property
    def tags(self) -> list[str]:
        """What each label stands for, in the usual spelling: B-PER for PER-B, and "<filler>" for one such as PAD."""
        return usual_tags(with_fillers(self.labels, self.fillers), self.scheme)

    def labels_with(self, more: Sequence[str]) -> list[str]:
        """Return the labels, and then those of `more` that mean something else, with the position on the same side."""
        meaning, labels = self.tag_scheme.meaning, self.labels
        turned = [label for label, tag in zip(labels, self.tags, strict=True) if tag not in (label, FILLER)]
        known = set(map(meaning, self.tags))
        for label, tag in zip(more, usual_tags(more, self.scheme), strict=True):
            if label not in labels and (tag == FILLER or meaning(tag) not in known):
                known.add(meaning(tag))
                labels.append(label if tag == FILLER else with_position_last(tag, turned[0]) if turned else tag)
        return labels

    @property
    def has_word_layers(self) -> bool:
        """Whether hand features or a BiLSTM stand between the encoder and the head."""
        return bool(self.lstm_size or self.feature_sizes)

    @property
    def tag_scheme(self) -> Scheme:
        """The scheme of the model's own labels."""
        return scheme_of_model(self.tags, self.scheme)

    @property
    def data_tag_scheme(self) -> Scheme:
        """The scheme of the training data, in which `Tagger` writes tags. By default it is the model's own."""
        return get_scheme(self.data_scheme) if self.data_scheme else self.tag_scheme

    @property
    def constraints(self) -> Constraints:
        """The transitions that the head allows: the scheme's if `constrained`, or else any but a filler's."""
        return self._constraints(with_fillers(self.labels, self.fillers), self.scheme)

    def _constraints(self, labels: list[str], scheme: str | None) -> Constraints:
        if self.constrained:
            return Constraints.from_labels(labels, scheme)
        return Constraints.from_table(SCHEMES["PLAIN"].legal_table(usual_tags(labels, scheme)))

    def __getattr__(self, key: str) -> Any:
        if key in _ENCODER_SIZES:
            return getattr(self.text_config, key)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {key!r}")

    def __setattr__(self, key: str, value: Any) -> None:
        if key == "id2label" and self.id2label and value and _labels_in_order(value) != self.labels:
            self._rename_labels(_labels_in_order(value))
        if key in _ENCODER_SIZES:
            raise NeuroCRFError(f"{key} is the encoder's, and only read from here: set it on config.text_config")
        super().__setattr__(key, value)

    def _rename_labels(self, labels: list[str]) -> None:
        """Adopt labels that are assigned later, as `run_ner.py` does, and give the model their constraints."""
        suggested = scheme_of_model(usual_tags(labels))
        same_prefixes = set(suggested.prefixes) == set(self.tag_scheme.prefixes)  # IOB1's labels suggest IOB2
        fits = same_prefixes and suggested.has_spans == self.tag_scheme.has_spans and suggested.name != "IOB1"
        scheme = self.scheme if fits else suggested.name
        fillers = _recognised_fillers(labels)
        constraints = self._constraints(with_fillers(labels, fillers), scheme)
        layers = (layer for model in list(MODELS) if model.config is self for layer in model.modules())
        for head in (layer for layer in layers if isinstance(layer, Head)):
            if head.num_labels != len(labels):
                raise NeuroCRFError(
                    f"the model has {head.num_labels} labels, and not {len(labels)}: give it more with "
                    "model.extended(labels), or others with from_pretrained(id2label=..., ignore_mismatched_sizes=True)"
                )
            head.constrain(constraints)
        if scheme != self.scheme:
            self.data_scheme = None
        self.scheme, self.fillers = scheme, fillers
        self.label2id = {label: index for index, label in enumerate(labels)}


OWN_FIELDS = own_fields(NeuroCRFConfig)


def _recognised_fillers(labels: Sequence[str]) -> list[str]:
    fillers = bare_fillers(labels)
    if doubtful := [label for label in fillers if len(label) == 1]:
        logger.warning(
            f"the label {doubtful[0]!r} is taken for a filler, which is never predicted: if words have it, name the "
            "scheme, IO or plain"
        )
    return fillers


def _without_implementations(saved: Mapping[str, Any]) -> dict[str, Any]:
    """An attention implementation may name a Hub repository of kernels, which a saved config must not make us run."""
    return {key: value for key, value in saved.items() if "_implementation" not in key}


def _labels_in_order(id2label: dict[Any, str]) -> list[str]:
    by_id = {int(index): label for index, label in id2label.items()}
    if len(by_id) > MAX_LABELS:
        raise NeuroCRFError(f"{len(by_id):,} labels are more than the limit of {MAX_LABELS:,}")
    labels = [by_id.get(index) for index in range(len(by_id))]
    names = [label for label in labels if isinstance(label, str)]
    if len(set(names)) != len(labels):
        raise NeuroCRFError(f"labels must be distinct strings, numbered from 0 without gaps; got {by_id!r:.200}")
    return names
