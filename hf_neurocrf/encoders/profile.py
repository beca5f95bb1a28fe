"""What training, searching, tagging and model cards need to know about an encoder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hf_neurocrf.limits import MAX_LABELS


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """An encoder's default settings for training.

    Attributes:
        learning_rate: AdamW's starting rate, which falls linearly to 0.
        head_learning_rate: the rate of everything on top of the encoder, or None for the same rate.
        batch_size: sentences in an update, which several devices share.
        least_device_batch: the fewest of them that one device takes.
        epochs: passes over the training data.
        min_steps: a small corpus gets half the batch size and more epochs, to come near this many updates.
        max_epochs: the most epochs that a small corpus gets.
        warmup: the share of the steps over which the learning rate first rises.
        weight_decay: AdamW's weight decay.
        max_grad_norm: the norm at which gradients are clipped, or 0 for no clipping.
        sampling: the Trainer's `train_sampling_strategy`: "random", or "group_by_length" if padding costs time.
        adversarial: the size of the move in adversarial training, or 0 for none.
        prefers_cpu: whether it stays on the CPU where there is a GPU. A small encoder's fast paths are all for the CPU.
        prefers_bf16: whether it multiplies in bfloat16 on a CPU that has instructions for that.
    """

    learning_rate: float
    head_learning_rate: float | None = None
    batch_size: int
    least_device_batch: int = 1
    epochs: int
    min_steps: int = 1000
    max_epochs: int = 50
    warmup: float = 0
    weight_decay: float
    max_grad_norm: float = 0
    sampling: str = "random"
    adversarial: float = 0
    prefers_cpu: bool = True
    prefers_bf16: bool = False


@dataclass(frozen=True, kw_only=True)
class EncoderProfile:
    """The facts about an encoder that the rest of the package asks for. The defaults suit a small encoder.

    Attributes:
        description: how a model card names it, such as "a window encoder".
        recipe: its default settings for training.
        card_fields: the fields of its config that a model card shows.
        spelling_features: those that it gets unless the user names others.
        search_ranges: the lowest and highest "dropout" and "hidden_size" that `search` tries by default. A setting
            without a range is not searched.
        hidden_size_step: `search` draws hidden sizes that are multiples of this.
        words_per_batch: how many words are tagged at once, padding included.
        sees_far: whether a word's state depends on words far away, so that a text must not be encoded in longer rows
            than training had.
        dropout_field: the config field that the setting `dropout` stands for.
        tagger_defaults: the fields of `NeuroCRFConfig` that have another default with this encoder.
        outputs_label_scores: whether its output is already a score for each label, so that the head should start as
            the identity.
        most_labels: if BIOES would need more, a new model is in IOB2. The chain takes most of a cheap encoder's time.
    """

    description: str
    recipe: Recipe
    card_fields: tuple[str, ...] = ("hidden_size", "hidden_dropout")
    spelling_features: tuple[str, ...] = ("caps", "shape", "suffix3")
    search_ranges: Mapping[str, tuple[float, float]] = field(default_factory=lambda: {"dropout": (0.0, 0.6)})
    hidden_size_step: int = 1
    words_per_batch: int = 2048
    sees_far: bool = False
    dropout_field: str = "hidden_dropout"
    tagger_defaults: Mapping[str, Any] = field(
        default_factory=lambda: {"steps": "tokens", "classifier_dropout": 0.0, "transition_scale": 1.0}
    )
    outputs_label_scores: bool = False
    most_labels: int = MAX_LABELS
