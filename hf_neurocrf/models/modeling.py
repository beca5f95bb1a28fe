"""The one model class: any encoder under any head."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import TokenClassifierOutput

from hf_neurocrf.chain import NO_TAG, ChainCRF
from hf_neurocrf.chain.potentials import check_shape, check_tags
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models.backbones import build_backbone, load_backbone, output_width, token_limit
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.heads import HEADS, Head, SoftmaxHead
from hf_neurocrf.models.long_rows import encode_in_windows


class NeuroCRFForTokenClassification(PreTrainedModel):
    """A tagger whose chain runs over words, each represented by its first token."""

    config: NeuroCRFConfig
    config_class = NeuroCRFConfig
    base_model_prefix = "encoder"
    accepts_loss_kwargs = True
    supports_gradient_checkpointing = True
    # Which attention runs is the encoder's business.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = _supports_attention_backend = True
    _keep_in_fp32_modules_strict = ["classifier"]  # noqa: RUF012

    def __init__(self, config: NeuroCRFConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        if config.text_config is None:
            raise NeuroCRFError("the config names no encoder: give it a text_config, or use from_encoder_pretrained")
        self.encoder = build_backbone(config.text_config) if encoder is None else encoder
        self.dropout = nn.Dropout(config.classifier_dropout)
        self.encoder_width = width = config.encoder_width or config.text_config.hidden_size
        # PEFT trains and saves a head only under this name.
        self.classifier = HEADS[config.head](width, len(config.labels), config.constraints, config.transition_scale)
        self.encoder_window = config.encoder_window or token_limit(self.encoder)
        if self.encoder_window > token_limit(self.encoder):
            raise NeuroCRFError(f"encoder_window is over the encoder's limit of {token_limit(self.encoder)} tokens")
        self.post_init()

    @classmethod
    def from_encoder_pretrained(
        cls, name_or_dir: str | Path, labels: Sequence[str] | None = None, **kwargs: Any
    ) -> Self:
        """A new head on a pretrained encoder, in eval mode.

        Give `labels`, or `id2label` or `label2id`. `head` and the other fields of `NeuroCRFConfig` go to the config,
        and all other arguments to the encoder's `from_pretrained`.
        """
        id2label = _id2label(labels, *(kwargs.pop(key, None) for key in ("id2label", "label2id", "num_labels")))
        own = set(NeuroCRFConfig.__annotations__) & set(kwargs)
        config = NeuroCRFConfig(id2label=id2label, **{key: kwargs.pop(key) for key in own})
        encoder = load_backbone(str(name_or_dir), **kwargs)
        config.text_config, config.encoder_width = encoder.config, output_width(encoder)
        return cls(config, encoder).to(encoder.device).eval()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Head):
            module.reset_parameters()

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        feature_ids: Tensor | None = None,
        word_mask: Tensor | None = None,
        labels: Tensor | None = None,
        sentence_weights: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        return_dict: bool | None = None,
    ) -> TokenClassifierOutput | tuple[Tensor, ...]:
        """
        Args:
            word_mask: (B, T), true at each word's first token. Without it, the words are where `labels` is not -100.
            labels: (B, T). Under `word_mask`, a word labelled -100 has an unknown tag, which is summed over.
            sentence_weights: (B,), multiplying each row's loss.
            feature_ids: (B, T, F), the window encoder's further columns.

        Returns:
            `loss`, the negative log-likelihood per labelled word, and `logits` (B, T, K), whose argmax at each word
            is the Viterbi path. A training step with labels does not decode, and has no logits.
        """
        steps = self._steps(input_ids, attention_mask, word_mask, labels)
        hidden = self._encode(input_ids, attention_mask, token_type_ids, feature_ids)
        head = self.classifier
        chain = head(hidden, steps)
        local = head.emissions(hidden) if isinstance(head, SoftmaxHead) else None
        loss = None
        if labels is not None:
            labels = labels.masked_fill(~steps, NO_TAG)
            losses = self._chain_losses(chain, labels) if local is None else _cross_entropies(local, labels)
            if sentence_weights is not None:
                check_shape("sentence_weights", sentence_weights, (len(labels),))
                losses = losses * sentence_weights
            count = (labels != NO_TAG).sum() if num_items_in_batch is None else torch.as_tensor(num_items_in_batch)
            loss = losses.sum() / count.clamp(min=1)
        elif num_items_in_batch is not None and local is None:
            raise NeuroCRFError(
                "the Trainer kept the labels for a loss of its own, which would replace the CRF's: unset "
                "label_smoothing_factor and compute_loss_func, and build a custom loss on model.distribution(**batch)"
            )
        logits: Any
        if local is not None and (self.training or not self.config.constrained):
            logits = local
        else:
            logits = None if self.training and labels is not None else chain.viterbi_logits()
        output = TokenClassifierOutput(loss=loss, logits=logits)
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    def distribution(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        feature_ids: Tensor | None = None,
        word_mask: Tensor | None = None,
        labels: Tensor | None = None,
        sentence_weights: Tensor | None = None,
    ) -> ChainCRF:
        """The chain for a batch as `forward` takes it: for posteriors, and for losses of your own."""
        steps = self._steps(input_ids, attention_mask, word_mask, labels)
        return self.classifier(self._encode(input_ids, attention_mask, token_type_ids, feature_ids), steps)

    def _steps(
        self, input_ids: Tensor, attention_mask: Tensor | None, word_mask: Tensor | None, labels: Tensor | None
    ) -> Tensor:
        for name, tensor in [("attention_mask", attention_mask), ("word_mask", word_mask), ("labels", labels)]:
            if tensor is not None:
                check_shape(name, tensor, tuple(input_ids.shape))
        attended = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        if word_mask is not None:
            steps = attended & word_mask.bool()
            if labels is not None and (attended & ~steps & (labels != NO_TAG)).any():
                warnings.warn(
                    "labels outside word_mask are ignored: label first tokens alone, and the rest -100", stacklevel=2
                )
        elif labels is not None:
            steps = attended & (labels != NO_TAG)
        elif self.config.steps == "tokens":
            steps = attended
        else:
            raise NeuroCRFError(
                "the chain runs over words, which cannot be told from token ids: pass word_mask, which "
                "NeuroCRFTokenizer.from_encoder_pretrained(...) returns, or set config.steps = 'tokens'"
            )
        if steps.shape[1] > MAX_WORDS and steps.sum(1).max() > MAX_WORDS:
            raise NeuroCRFError(f"a sequence has more than {MAX_WORDS:,} words: split it into sentences or paragraphs")
        return steps

    def _encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        token_type_ids: Tensor | None,
        feature_ids: Tensor | None,
    ) -> Tensor:
        if input_ids.shape[1] == 0:  # empty text, and no special tokens: few encoders take that
            return torch.zeros(*input_ids.shape, self.encoder_width, device=input_ids.device)
        attention_mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        optional = {"token_type_ids": token_type_ids, "feature_ids": feature_ids}
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        inputs |= {name: tensor for name, tensor in optional.items() if tensor is not None}
        if input_ids.shape[1] > self.encoder_window:
            return self.dropout(encode_in_windows(self.encoder, inputs, self.encoder_window))
        return self.dropout(self.encoder(**inputs)[0])

    def _chain_losses(self, chain: ChainCRF, labels: Tensor) -> Tensor:
        losses = -chain.log_prob(labels)
        if losses.isposinf().any():
            row = int(losses.isposinf().nonzero()[0])
            raise NeuroCRFError(
                f"the labels of row {row} are impossible under the {self.config.scheme} scheme"
                f"{_name_illegal_pair(labels[row, chain.mask[row]].tolist(), self.config)}. Repair them with "
                "hf_neurocrf.convert_tags, name the right scheme with scheme=, or pass constrained=False"
            )
        return losses


def _cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    check_tags(labels, labels != NO_TAG, logits.shape[-1])
    losses = nn.functional.cross_entropy(logits.float().flatten(0, 1), labels.flatten(), reduction="none")
    return losses.view_as(labels).sum(1)


def _name_illegal_pair(tags: list[int], config: NeuroCRFConfig) -> str:
    labels, scheme = config.labels, config.tag_scheme
    names = [None, *("" if tag == NO_TAG else labels[tag] for tag in tags), None]
    for word, (previous, label) in enumerate(pairwise(names)):
        if "" not in (previous, label) and not scheme.allows(previous, label):
            return f": {label or 'the end'} follows {previous or 'the start'} at word {word}"
    return ""


def _id2label(
    labels: Sequence[str] | None, id2label: dict[int, str] | None, label2id: dict[str, int] | None, count: int | None
) -> dict[int, str]:
    given = [
        dict(enumerate(labels or ())),
        {int(index): label for index, label in (id2label or {}).items()},
        {int(index): label for label, index in (label2id or {}).items()},
    ]
    given = [option for option in given if option] or [{index: f"LABEL_{index}" for index in range(count or 0)}]
    if not given[0]:
        raise NeuroCRFError("give the labels, as labels=['O', 'B-PER', ...] or as id2label=")
    if any(option != given[0] for option in given) or count not in (None, len(given[0])):
        raise NeuroCRFError("labels, id2label, label2id and num_labels disagree")
    return given[0]
