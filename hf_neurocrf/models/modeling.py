"""The one model class: any encoder under any head."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.modeling_outputs import TokenClassifierOutput

from hf_neurocrf.chain import ChainCRF
from hf_neurocrf.chain.potentials import check_shape
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.card import CARD_FILE
from hf_neurocrf.hub.push import take_push
from hf_neurocrf.hub.saving import finish_save, staged
from hf_neurocrf.models.backbones import build_backbone, load_backbone, output_width, token_limit
from hf_neurocrf.models.configuration import OWN_FIELDS, NeuroCRFConfig
from hf_neurocrf.models.description import describe, hub_id
from hf_neurocrf.models.heads import HEADS, FullRankCRFHead, Head
from hf_neurocrf.models.layers import WordLayers, reset_lstm
from hf_neurocrf.models.long_rows import encode_in_windows
from hf_neurocrf.models.supervision import batch_loss, find_steps
from hf_neurocrf.models.upgrade import check_reachable, read_token_classifier, transfer
from hf_neurocrf.models.words.modeling import WordModel, take_later_features

logger = logging.getLogger(__name__)

_FIXED_BY_TRAINING = {"text_config", "transition_scale", "lstm_size", "feature_sizes", "num_columns", "feature_dim"}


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
        # PEFT trains and saves the modules named "classifier", and would leave any other at its random start.
        self.word_layers = nn.ModuleDict()
        if config.has_word_layers:
            self.word_layers["classifier"] = layers = WordLayers(config, width)
            width = layers.width
        head = HEADS[config.head]
        own = {"label_term": config.label_term} if issubclass(head, FullRankCRFHead) else {}
        self.classifier = head(width, len(config.labels), config.constraints, config.transition_scale, **own)
        self.encoder_window = config.encoder_window or token_limit(self.encoder)
        if self.encoder_window > token_limit(self.encoder):
            raise NeuroCRFError(f"encoder_window is over the encoder's limit of {token_limit(self.encoder)} tokens")
        self.post_init()

    @classmethod
    def from_encoder_pretrained(
        cls, name_or_dir: str | Path, labels: Sequence[str] | None = None, **kwargs: Any
    ) -> Self:
        """A new head on a pretrained encoder, in eval mode.

        Give `labels`, `id2label`, `label2id`, or the encoder's `config` with them. `head`
        and the other fields of `NeuroCRFConfig` go to the config,
        and all other arguments to the encoder's `from_pretrained`.
        """
        given = [kwargs.pop(key, None) for key in ("id2label", "label2id", "num_labels")]
        if labels is None and not any(given) and "config" in kwargs:
            given[0] = kwargs["config"].id2label
        settings = {key: kwargs.pop(key) for key in (OWN_FIELDS | {"return_dict"}) & kwargs.keys()}
        settings = {key: value for key, value in settings.items() if value is not None}
        config = NeuroCRFConfig(id2label=_id2label(labels, *given), **settings)
        encoder = load_backbone(str(name_or_dir), **kwargs)
        config.text_config, config.encoder_width = encoder.config, output_width(encoder)
        config.base_model_id = hub_id(name_or_dir)
        return cls(config, encoder).to(encoder.device).eval()

    @classmethod
    def from_token_classifier(cls, name_or_dir: str | Path, **kwargs: Any) -> Self:
        """A fine-tuned softmax tagger as a CRF, with its trained weights and no preference among legal transitions.

        The arguments are those of `from_encoder_pretrained`, less the labels.
        """
        labels, layer = read_token_classifier(str(name_or_dir), kwargs)
        model = cls.from_encoder_pretrained(name_or_dir, labels, **kwargs)
        if model.config.has_word_layers:
            raise NeuroCRFError("the trained layer cannot follow new ones: use from_encoder_pretrained")
        check_reachable(model.classifier, labels)
        if model.config.constrained and model.config.scheme == "IOB2" and not kwargs.get("scheme"):
            logger.warning(
                "taking the labels for IOB2: if the checkpoint learnt IOB1, whose spans open with I-, name that scheme"
            )
        transfer(layer, model.classifier)
        return model

    def extended(self, labels: Sequence[str] = (), **settings: Any) -> Self:
        """A model on the same encoder that also has `labels`, and scores paths of the old labels as this one does.

        `settings` are fields of `NeuroCRFConfig`. `head` may move from softmax to low-rank to full-rank.
        """
        trained = _FIXED_BY_TRAINING | ({"label_term"} if self.config.head == "full-rank" else set())
        if fixed := settings.keys() - (OWN_FIELDS - trained):
            raise NeuroCRFError(f"{min(fixed)} cannot be set on a trained model")
        kept = {name: getattr(self.config, name) for name in OWN_FIELDS}
        if self.config.head == "softmax" != settings.get("head", "softmax"):
            kept["constrained"] = None
        spellings: dict[Any, str] = {}
        for label in [*self.config.labels, *labels]:
            spellings.setdefault(self.config.tag_scheme.meaning(label), label)
        id2label = dict(enumerate(spellings.values()))
        model = type(self)(NeuroCRFConfig(id2label=id2label, **kept | settings), self.encoder).to(self.device)
        model.word_layers.load_state_dict(self.word_layers.state_dict())
        transfer(self.classifier, model.classifier)
        return model.train(self.training)

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        """Also writes a card, unless the folder has one. A save that fails leaves the folder's old model whole."""
        head, config = self.classifier, self.config
        if not head.constraints.equals(config.constraints) or head.transition_scale != config.transition_scale:
            raise NeuroCRFError(
                "the config no longer describes the head, which would reload changed: use model.extended(...)"
            )
        folder = Path(save_directory)
        push = take_push(kwargs, folder)
        if not self.should_save_on_this_rank(is_main_process):
            return super().save_pretrained(folder, is_main_process, *args, **kwargs)
        with staged(folder) as draft:
            if not (folder / CARD_FILE).exists():
                describe(self.config, folder.resolve().name).write(draft)
            super().save_pretrained(draft, is_main_process, *args, **kwargs)
        if push:
            self.push_to_hub(**push)
        return None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Refuses weights that do not fit the config, where Transformers would add random ones or leave some out."""
        name, report = pretrained_model_name_or_path, kwargs.pop("output_loading_info", False)
        finish_save(Path(name or ".", kwargs.get("subfolder") or ""))
        lenient = kwargs.pop("ignore_mismatched_sizes", False)
        try:
            loaded: Any = super().from_pretrained(
                name, *args, output_loading_info=True, ignore_mismatched_sizes=True, **kwargs
            )
        except SafetensorError as error:
            raise NeuroCRFError(f"the weights in {name} are cut short or damaged: {error}") from error
        model, info = loaded
        mismatched = [key for key, *_ in info["mismatched_keys"]]
        unfit = {"missing": info["missing_keys"], "of another shape": mismatched, "unexpected": info["unexpected_keys"]}
        for problem, keys in unfit.items():
            if keys and not lenient:
                raise NeuroCRFError(
                    f"the weights in {name} do not belong to its config: {min(keys)} is {problem}. If that is meant, "
                    "as in a subclass with a new layer, pass ignore_mismatched_sizes=True"
                )
        return (model, info) if report else model

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """As for `NeuroCRFConfig`."""

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Head):
            module.reset_parameters()
        elif isinstance(module, nn.LSTM):
            reset_lstm(module)
        elif module in self.word_layers.modules() and isinstance(module, nn.Embedding):
            initialization.normal_(module.weight)  # hand features, as loud as a transformer's states

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        feature_ids: Tensor | None = None,
        word_mask: Tensor | None = None,
        labels: Tensor | None = None,
        allowed_tags: Tensor | None = None,
        sentence_weights: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> TokenClassifierOutput | tuple[Tensor, ...]:
        """
        Args:
            word_mask: (B, T), true at each word's first token. Without it, the words are where `labels` is not -100.
            labels: (B, T). Under `word_mask`, a word labelled -100 has an unknown tag, which is summed over.
            allowed_tags: (B, T, K), false where a word cannot have a label. The loss sums over the paths that keep
                to them. Without `labels` they also bind the decoder, which is how to fix some tags.
            sentence_weights: (B,), multiplying each row's loss.
            feature_ids: (B, T, F), each word's characters, spelling, gazetteer matches and columns, from the tokenizer.

        Returns:
            `loss`, the negative log-likelihood per labelled word, and `logits` (B, T, K), whose argmax at each word
            is the Viterbi path. A training step with labels does not decode, and has no logits.
        """
        inputs = {
            "input_ids": input_ids,
            "inputs_embeds": inputs_embeds,
            "token_type_ids": token_type_ids,
            "feature_ids": feature_ids,
        }
        wanted = {"output_attentions": output_attentions, "output_hidden_states": output_hidden_states}
        wanted = {
            name: True for name, given in wanted.items() if (getattr(self.config, name) if given is None else given)
        }
        chain, encoded = self._chain(inputs, attention_mask, word_mask, labels, wanted)
        is_local = self.config.head == "softmax"
        if labels is None and num_items_in_batch is not None and not is_local:
            raise NeuroCRFError(
                "the Trainer kept the labels for a loss of its own, which would replace the CRF's: unset "
                "label_smoothing_factor and compute_loss_func, and build a custom loss on model.distribution(**batch)"
            )
        loss: Any = None
        if labels is not None or allowed_tags is not None:
            loss = batch_loss(chain, labels, allowed_tags, sentence_weights, num_items_in_batch, self.config)
        bound = allowed_tags if labels is None and not self.training else None
        logits: Any
        if is_local and bound is None and (self.training or not self.config.constrained):
            logits = chain.emissions
        elif self.training and loss is not None:
            logits = None
        else:
            logits = (chain if bound is None else chain.given(allowed=bound)).viterbi_logits()
        output = TokenClassifierOutput(loss, logits, encoded.get("hidden_states"), encoded.get("attentions"))
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    def distribution(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        feature_ids: Tensor | None = None,
        word_mask: Tensor | None = None,
        labels: Tensor | None = None,
        allowed_tags: Tensor | None = None,
        sentence_weights: Tensor | None = None,
    ) -> ChainCRF:
        """The chain for a batch as `forward` takes it: for posteriors, and for losses of your own.

        It is the model's whole distribution. `given(labels, allowed_tags)` narrows it.
        """
        inputs = {"input_ids": input_ids, "token_type_ids": token_type_ids, "feature_ids": feature_ids}
        return self._chain(inputs, attention_mask, word_mask, labels, {})[0]

    def _chain(
        self,
        optional: dict[str, Tensor | None],
        attention_mask: Tensor | None,
        word_mask: Tensor | None,
        labels: Tensor | None,
        wanted: dict[str, Any],
    ) -> tuple[ChainCRF, dict[str, Any]]:
        """The chain, and the encoder's output, with the further parts of it that are `wanted`."""
        inputs = {name: tensor for name, tensor in optional.items() if tensor is not None}
        feature_ids = take_later_features(self.encoder, inputs)
        tokens = inputs.get("input_ids", inputs.get("inputs_embeds"))
        if tokens is None:
            raise NeuroCRFError("give input_ids or inputs_embeds")
        shape = tuple(tokens.shape[:2])
        attention_mask = tokens.new_ones(shape, dtype=torch.long) if attention_mask is None else attention_mask
        check_shape("attention_mask", attention_mask, shape)
        inputs["attention_mask"] = attention_mask
        steps = find_steps(attention_mask.bool(), word_mask, labels, self.config)
        if "output_attentions" in wanted and isinstance(self.encoder, WordModel):
            raise NeuroCRFError("a small encoder has no attentions to output")
        encoded: dict[str, Any] = {}
        if shape[1] == 0:  # empty text, and no special tokens: few encoders take that
            hidden = torch.zeros(*shape, self.encoder_width, device=tokens.device)
        elif shape[1] <= self.encoder_window:
            encoded = self.encoder(**inputs, **wanted)
            hidden = encoded["last_hidden_state"]
        elif wanted:
            raise NeuroCRFError(
                f"{min(wanted)} is for rows of up to {self.encoder_window} tokens, which need one window"
            )
        else:
            hidden = encode_in_windows(self.encoder, inputs, self.encoder_window)
        return self.classifier(self.head_input(hidden, steps, feature_ids), steps), encoded

    def head_input(self, hidden_states: Tensor, steps: Tensor, feature_ids: Tensor | None) -> Tensor:
        """The encoder's output, after dropout and any hand features and BiLSTM."""
        if feature_ids is not None and not self.config.feature_sizes:
            raise NeuroCRFError("this model was built without hand features, so it takes no feature_ids")
        hidden_states = self.dropout(hidden_states)
        for layers in self.word_layers.values():
            hidden_states = layers(hidden_states, steps, feature_ids)
        return hidden_states


def _id2label(
    labels: Sequence[str] | None, id2label: dict[int, str] | None, label2id: dict[str, int] | None, count: int | None
) -> dict[int, str]:
    if isinstance(labels, str):
        raise NeuroCRFError(f"labels must be a list of strings, not the one string {labels!r}")
    given = [
        dict(enumerate(() if labels is None else labels)),
        {int(index): label for index, label in (id2label or {}).items()},
        {int(index): label for label, index in (label2id or {}).items()},
    ]
    given = [option for option in given if option] or [{index: f"LABEL_{index}" for index in range(count or 0)}]
    if not given[0]:
        raise NeuroCRFError("give the labels, as labels=['O', 'B-PER', ...] or as id2label=")
    if any(option != given[0] for option in given) or count not in (None, len(given[0])):
        raise NeuroCRFError("labels, id2label, label2id and num_labels disagree")
    return given[0]
