"""The one model class: any encoder under any head."""

import logging
import re
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.modeling_outputs import TokenClassifierOutput

from hf_neurocrf.chain import ChainCRF
from hf_neurocrf.chain.potentials import check_shape
from hf_neurocrf.encoders.base import WordModel
from hf_neurocrf.encoders.batches import encode_documents, encode_rows
from hf_neurocrf.encoders.layers import reset_lstm
from hf_neurocrf.encoders.lookup import pop_features_for_output
from hf_neurocrf.encoders.placement import KernelsOfEncoder, place_beside_encoder
from hf_neurocrf.encoders.transformer import build_encoder, hub_options, load_encoder, output_width, token_limit
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.privacy import PrivateByDefault
from hf_neurocrf.hub.push import take_push
from hf_neurocrf.hub.saving import staged
from hf_neurocrf.messages import argument
from hf_neurocrf.models.configuration import MODELS, OWN_FIELDS, NeuroCRFConfig
from hf_neurocrf.models.description import hub_id, update_card
from hf_neurocrf.models.encoder_inputs import NamingEncoderInputs, check_inputs, own_inputs
from hf_neurocrf.models.heads import HEADS, FullRankCRFHead, Head
from hf_neurocrf.models.opening import open_model
from hf_neurocrf.models.supervision import (
    Supervision,
    batch_loss,
    find_steps,
    mark_between_words,
    softmax_logits,
    without_fillers,
)
from hf_neurocrf.models.token_classifiers import classifier_layers, read_token_classifier
from hf_neurocrf.models.upgrade import UPGRADED_SPLITTING, check_reachable, start_like_outside, take_over, transfer
from hf_neurocrf.models.word_layers import WordLayers
from hf_neurocrf.models.word_starts import WordStarts
from hf_neurocrf.tags.spans import OUTSIDE

logger = logging.getLogger(__name__)

_FIXED_BY_TRAINING = {"text_config", "transition_scale", "trained_layers", "lstm_size"}
_FIXED_BY_TRAINING |= {"feature_sizes", "num_columns", "feature_dim"}


class NeuroCRFForTokenClassification(PrivateByDefault, KernelsOfEncoder, PreTrainedModel):
    """A sequence tagger: any encoder under a CRF head, in place of `AutoModelForTokenClassification`.

    The chain runs over words, each represented by its first token. In eval mode `logits.argmax(-1)` is the Viterbi
    path, so code written for a softmax tagger works unchanged. The backbone is `model.encoder`, and also has the name
    that a stock tagger gives it, such as `model.bert`.

    For spans that overlap it has several heads, each with a chain for one layer of them, innermost first. `logits`
    and `labels` are then those of the first layer. `Tagger` and the pipeline return the spans of all.

    Make one with `from_encoder_pretrained`, `from_token_classifier` or `hf_neurocrf.build_model`, and open a saved one
    with `from_pretrained`.

    Args:
        config: the head's settings, and the encoder's config.
        encoder: an encoder to use as it is. By default one is made from the config, with random weights.

    Examples:
        >>> from hf_neurocrf import NeuroCRFForTokenClassification, NeuroCRFTokenizer
        >>> name = "distilbert/distilbert-base-uncased"
        >>> model = NeuroCRFForTokenClassification.from_encoder_pretrained(name, labels=["O", "B-PER", "I-PER"])
        >>> batch = NeuroCRFTokenizer.from_encoder_pretrained(name)("Ada left", return_tensors="pt")
        >>> tags = model(**batch).logits.argmax(-1)[batch["word_mask"].bool()]
        >>> len(tags)
        2
    """

    config: NeuroCRFConfig
    config_class = NeuroCRFConfig
    base_model_prefix = "encoder"
    accepts_loss_kwargs = True
    supports_gradient_checkpointing = True
    encoder_inputs: tuple[str, ...] = ()
    """The names of the further inputs that this model's encoder takes, such as "bbox"."""
    _stock_name = ""
    # The encoder decides which attention implementation runs, so this class accepts them all.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = _supports_attention_backend = True
    _keep_in_fp32_modules_strict = ["classifier"]  # noqa: RUF012

    def __init__(self, config: NeuroCRFConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        if config.text_config is None:
            raise NeuroCRFError("the config names no encoder: give it a text_config, or use from_encoder_pretrained")
        self.encoder = build_encoder(config.text_config) if encoder is None else encoder
        self._stock_name = self.encoder.base_model_prefix
        self.encoder_inputs = own_inputs(self.encoder, type(self).forward)
        self.trained_layers = classifier_layers(config.text_config, config.trained_layers)
        self.dropout = nn.Dropout(config.classifier_dropout)
        self.encoder_width = width = config.encoder_width or config.text_config.hidden_size
        # PEFT trains and saves only modules named "classifier", so these layers stand under that name too.
        self.word_layers = nn.ModuleDict()
        if config.has_word_layers:
            self.word_layers["classifier"] = layers = WordLayers(config, width)
            width = layers.width
        head = HEADS[config.head]
        own = {"label_term": bool(config.label_term)} if issubclass(head, FullRankCRFHead) else {}
        new_head = partial(head, width, len(config.labels), config.constraints, config.transition_scale, **own)
        self.classifier = new_head()
        self.outer_layers = nn.ModuleList(
            nn.ModuleDict({"classifier": new_head()}) for _ in range(1, config.span_layers)
        )
        self._token_limit = token_limit(self.encoder)
        self._checked_window(config.encoder_window)
        self._word_starts = WordStarts([config.name_or_path, config.base_model_id])
        MODELS.add(self)
        self.post_init()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        MODELS.add(self)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(self._own_name(name))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(self._own_name(name), value)

    def _own_name(self, name: str) -> str:
        """Return "encoder" for a stock tagger's name for its backbone, such as "bert", and any other name as it is."""
        return "encoder" if name == self._stock_name else name

    @property
    def heads(self) -> list[Head]:
        """The head of each layer of spans. The first is `classifier`, and a flat model has no other."""
        return [self.classifier, *(head for layer in self.outer_layers for head in layer.children())]  # type: ignore[list-item]

    @property
    def holds_training_words(self) -> bool:
        """Whether its tokenizer holds training words or a gazetteer, so that a push is private by default."""
        return isinstance(self.encoder, WordModel) or bool(self.config.feature_sizes)

    @property
    def encoder_window(self) -> int:
        """The most tokens that the encoder sees at once: the config's `encoder_window`, or else the encoder's limit."""
        return self._checked_window(self.config.encoder_window)

    @encoder_window.setter
    def encoder_window(self, tokens: int) -> None:
        self.config.encoder_window = self._checked_window(tokens)

    def _checked_window(self, tokens: int | None) -> int:
        if tokens and tokens > self._token_limit:
            raise NeuroCRFError(f"encoder_window is over the encoder's limit of {self._token_limit} tokens")
        return tokens or self._token_limit

    @classmethod
    def from_encoder_pretrained(
        cls, name_or_dir: str | Path, labels: Sequence[str] | None = None, **kwargs: Any
    ) -> Self:
        """Put a new, untrained head on a pretrained transformer.

        Args:
            name_or_dir: the transformer's Hub id or folder.
            labels: the labels, such as `["O", "B-PER", "I-PER"]`. `id2label`, `label2id`, or a `config` of the encoder
                that holds them, may be given instead.
            **kwargs: fields of `NeuroCRFConfig`, such as `head="full-rank"`. Any other argument goes to the
                transformer's own `from_pretrained`.

        Returns:
            The model, in eval mode.

        Raises:
            NeuroCRFError: if the labels are missing or disagree, or if the checkpoint is a NeuroCRF already.
        """
        id2label, label2id, num_labels = (kwargs.pop(key, None) for key in ("id2label", "label2id", "num_labels"))
        if labels is None and not (id2label or label2id or num_labels) and "config" in kwargs:
            id2label = kwargs["config"].id2label
        settings = {key: kwargs.pop(key) for key in (OWN_FIELDS | {"return_dict"}) & kwargs.keys()}
        settings = {key: value for key, value in settings.items() if value is not None}
        config = NeuroCRFConfig(id2label=_id2label(labels, id2label, label2id, num_labels), **settings)
        encoder = load_encoder(str(name_or_dir), **kwargs)
        config.text_config, config.encoder_width = encoder.config, output_width(encoder)
        config.base_model_id, config.name_or_path = hub_id(name_or_dir), str(name_or_dir)
        model = cls(config, encoder)
        model._word_starts = WordStarts([str(name_or_dir)], hub_options(kwargs))
        place_beside_encoder(model)
        return model.eval()

    @classmethod
    def from_token_classifier(cls, name_or_dir: str | Path, **kwargs: Any) -> Self:
        """Take over a fine-tuned tagger, which is then ready to use without more training.

        A softmax tagger keeps its weights, forbids what the scheme forbids, and scores all legal transitions alike.
        One that ends in a layer of pytorch-crf keeps its trained transitions, with no constraints unless you ask.

        Args:
            name_or_dir: the Hub id or folder of a checkpoint that `AutoModelForTokenClassification` opens.
            **kwargs: fields of `NeuroCRFConfig`, such as `head` and `scheme`, and arguments of the encoder's
                `from_pretrained`. The labels are the checkpoint's.

        Returns:
            The model, in eval mode.

        Raises:
            NeuroCRFError: if the checkpoint is not a trained tagger, or has weights that would be dropped.
        """
        source = read_token_classifier(str(name_or_dir), hub_options(kwargs))
        if source.crf is not None:
            kwargs = {"constrained": False, "steps": "tokens"} | {k: v for k, v in kwargs.items() if v is not None}
            logger.warning(
                "a call without word_mask runs the CRF over every attended token. The pipeline runs it over the text's "
                "units alone, without special tokens, so its paths may differ until the model is trained further"
            )
        kwargs["scheme"] = kwargs.get("scheme") or source.scheme
        if source.encoder_prefix:
            kwargs["key_mapping"] = {f"^{re.escape(source.encoder_prefix)}": ""}
        model = cls.from_encoder_pretrained(name_or_dir, source.labels, trained_layers=list(source.layers), **kwargs)
        if model.config.has_word_layers:
            raise NeuroCRFError("the trained layer cannot follow new ones: use from_encoder_pretrained")
        check_reachable(model.classifier, source.labels)
        if model.config.constrained and model.config.scheme == "IOB2" and not kwargs["scheme"]:
            logger.warning(
                "a trial found too few spans to tell IOB1 from IOB2, so the labels are taken for IOB2: if the "
                "checkpoint learnt IOB1, whose spans open with I-, name that scheme"
            )
        model.trained_layers.load_state_dict(nn.Sequential(*source.layers.values()).state_dict())
        take_over(source, model.classifier)
        model.config.splitting = UPGRADED_SPLITTING.to_dict()
        return model

    def extended(self, labels: Sequence[str] = (), **settings: Any) -> Self:
        """Make a model with more labels or a richer head, which scores paths of the old labels as this one does.

        Args:
            labels: labels to add. They start out unlikely.
            **settings: fields of `NeuroCRFConfig` to change. `head` may move from softmax to low-rank to full-rank.
                Each layer that `span_layers` adds starts as a copy of the last, and so finds no other spans.

        Returns:
            A new model, with its own copy of the encoder.

        Raises:
            NeuroCRFError: for a setting that trained weights depend on, or for a move to a simpler head.
        """
        trained = _FIXED_BY_TRAINING | ({"label_term"} if self.config.head == "full-rank" else set())
        if fixed := settings.keys() - (OWN_FIELDS - trained):
            raise NeuroCRFError(f"{argument(min(fixed))} cannot be set on a trained model")
        encoder, kept = deepcopy((self.encoder, {name: getattr(self.config, name) for name in OWN_FIELDS}))
        if self.config.head == "softmax" and settings.get("head", "softmax") != "softmax":
            kept["constrained"] = None  # so that it takes the default of a CRF head
        config = NeuroCRFConfig(id2label=dict(enumerate(self.config.labels_with(labels))), **kept | settings)
        config.name_or_path = self.name_or_path
        model = type(self)(config, encoder)
        place_beside_encoder(model)
        model._word_starts = self._word_starts
        model.trained_layers.load_state_dict(self.trained_layers.state_dict())
        model.word_layers.load_state_dict(self.word_layers.state_dict())
        for layer, head in enumerate(model.heads):
            transfer(self.heads[: layer + 1][-1], head)
            if config.tag_scheme.has_spans and OUTSIDE in self.config.tags:
                start_like_outside(head, len(self.config.labels), self.config.tags.index(OUTSIDE))
        return model.train(self.training)

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        """Save the config and the weights, and a model card unless the folder has this model's.

        A save that fails leaves the folder's old model whole. The tokenizer has its own `save_pretrained`.

        Args:
            save_directory: the folder, which is made if need be.
            is_main_process: false in the other processes of a distributed run, which then write nothing.
            *args, **kwargs: the other arguments of `PreTrainedModel.save_pretrained`, such as `push_to_hub`.

        Raises:
            NeuroCRFError: if the config's constraints, layers or `transition_scale` were changed after it was built.
        """
        head, config = self.classifier, self.config
        has_same_sizes = (head.transition_scale, len(self.heads)) == (config.transition_scale, config.span_layers)
        if not (has_same_sizes and head.constraints.equals(config.constraints)):
            raise NeuroCRFError(
                "the config no longer describes the head, which would reload changed: use model.extended(...)"
            )
        folder = Path(save_directory)
        push = take_push(kwargs, folder)
        if not self.should_save_on_this_rank(is_main_process):
            return super().save_pretrained(folder, is_main_process, *args, **kwargs)
        with staged(folder) as draft:
            update_card(self.config, folder, draft)
            super().save_pretrained(draft, is_main_process, *args, **kwargs)
        if push:
            self.push_to_hub(**push)
        return None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Open a saved NeuroCRF. For a plain transformer, call `from_encoder_pretrained` instead.

        Args:
            pretrained_model_name_or_path: the model's folder or Hub id.
            *args, **kwargs: the other arguments of `PreTrainedModel.from_pretrained`, such as `revision`.

        Returns:
            The model, in eval mode.

        Raises:
            NeuroCRFError: if the weights are damaged or do not fit the config, where Transformers would add random
                ones or leave some out. Pass `ignore_mismatched_sizes=True` if they are meant to differ.
        """
        wants_report = kwargs.pop("output_loading_info", False)
        model, report = open_model(super().from_pretrained, pretrained_model_name_or_path, args, kwargs)
        model._word_starts = WordStarts([model.name_or_path, model.config.base_model_id], hub_options(kwargs))
        return (model, report) if wants_report else model

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing. `trust_remote_code=True` calls this, and the stock method would make saves copy our source."""

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Head):
            module.reset_parameters()
        elif isinstance(module, nn.LSTM):
            reset_lstm(module)
        elif module in self.word_layers.modules() and isinstance(module, nn.Embedding):
            initialization.normal_(module.weight)  # unit variance, to match a transformer's hidden states
        elif module in self.trained_layers.modules():
            super()._init_weights(module)

    def get_input_embeddings(self) -> nn.Module:
        """Return the encoder's layer of token embeddings."""
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        """Replace the encoder's layer of token embeddings by `value`."""
        self.encoder.set_input_embeddings(value)

    @NamingEncoderInputs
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
        position_ids: Tensor | None = None,
        teacher_scores: Tensor | None = None,
        document_ids: Tensor | None = None,
        tag_weights: Tensor | None = None,
        ruled_out: Tensor | None = None,
        outer_tags: Tensor | None = None,
        **encoder_inputs: Tensor | None,
    ) -> TokenClassifierOutput | tuple[Tensor, ...]:
        """Compute the loss of a batch if it has labels, and decode it unless this is a training step.

        Args:
            input_ids, attention_mask, token_type_ids: (B, T), from the tokenizer.
            feature_ids: (B, T, F), the words' hand features, which the tokenizer returns if the model has any.
            word_mask: (B, T), true at each word's first token. Without it, the words are where `labels` is not -100,
                or else are told from the ids.
            labels: (B, T) label ids. With `word_mask`, a word labelled -100 has an unknown tag, which is summed over.
                The id of a filler among the labels, such as X or PAD, counts as -100.
            allowed_tags: (B, T, K), false where a word cannot have a label. The loss sums over the paths that keep
                to them. Without `labels` the decoded path keeps to them too, which is how to fix some tags.
            sentence_weights: (B,), a factor on each row's loss.
            num_items_in_batch: what the summed loss is divided by. The Trainer passes the number of labelled words
                in the whole update, and by default it is the number in this batch.
            inputs_embeds: (B, T, H), for a transformer, in place of `input_ids`.
            output_attentions, output_hidden_states: whether to return those of the encoder.
            return_dict: false to get a tuple.
            teacher_scores: (B, T, K), a teacher's score for each label. A row's loss is then its cross-entropy from
                the teacher's distribution over legal paths, unless its scores are all 0. `labels` are needed too.
            document_ids: (B,). A transformer reads consecutive rows with the same id together, as each other's
                context. Each row keeps a chain of its own.
            tag_weights: (B, T, K), how well each label fits what is known of a word: 0 if it does not, 1 if it does,
                or between if it would probably have been marked. The loss sums over the paths, each weighted by the
                product of its labels' weights. `labels` are needed too, and then only count the words.
            ruled_out: (B, T, R, K), R sets of allowed labels. A path that keeps to any one of them is wrong.
            outer_tags: (B, T, L - 1), for a model with L layers of spans, what `labels` are for the first layer.
                Without them the other layers are unknown. `allowed_tags`, `teacher_scores` and `tag_weights` may be
                (B, T, L, K), and are otherwise of the first layer. What is `ruled_out` is so in every layer.
            position_ids, **encoder_inputs: any further inputs that the encoder takes, such as LayoutLM's `bbox`.

        Returns:
            `loss`, the negative log-likelihood per labelled word, and `logits` (B, T, K), whose argmax at each word
            is the Viterbi path. They are not log-probabilities: for those, call `distribution`. A CRF head has no
            logits in a training step with labels. Between words, the argmax is the gold label where that is a filler,
            and O in a call without labels.

        Raises:
            NeuroCRFError: if nothing says where the words begin, the scheme forbids a row's labels, or the encoder
                does not take one of the inputs.
        """
        inputs = {
            "input_ids": input_ids,
            "inputs_embeds": inputs_embeds,
            "token_type_ids": token_type_ids,
            "feature_ids": feature_ids,
            "position_ids": position_ids,
            **encoder_inputs,
        }
        wanted = {}
        for name, given in [("output_attentions", output_attentions), ("output_hidden_states", output_hidden_states)]:
            if getattr(self.config, name) if given is None else given:
                wanted[name] = True
        gold, fillers = labels, self.classifier.unused_labels
        labels = without_fillers(gold, fillers)
        chains, encoded = self._chains(inputs, attention_mask, word_mask, labels, document_ids, wanted)
        chain, is_softmax = chains[0], self.config.head == "softmax"
        if labels is None and num_items_in_batch is not None and not is_softmax:
            raise NeuroCRFError(
                "the Trainer kept the labels for a loss of its own, which would replace the CRF's: unset "
                "label_smoothing_factor and compute_loss_func, and build a custom loss on model.distribution(**batch)"
            )
        further = {"teacher_scores": teacher_scores, "tag_weights": tag_weights, "ruled_out": ruled_out}
        needing = further | {"outer_tags": outer_tags}
        if labels is None and (names := [name for name, tensor in needing.items() if tensor is not None]):
            raise NeuroCRFError(f"{names[0]} need labels too, such as the likeliest path, to count the words")
        loss: Any = None
        if labels is not None or allowed_tags is not None:
            supervision = Supervision(labels, allowed_tags, sentence_weights=sentence_weights, **further)
            by_layer = supervision.by_layer(outer_tags, tuple(chain.mask.shape), len(chains))
            loss = batch_loss(chains, by_layer, num_items_in_batch, self.config)
        logits: Any
        if allowed_tags is not None and labels is None and not self.training:
            logits = chain.given(allowed=by_layer[0].allowed_tags).viterbi_logits()
        elif is_softmax and (self.training or not self.config.constrained):
            logits = softmax_logits(chain, labels, fillers)
        elif self.training and loss is not None:
            logits = None  # nothing reads them in a training step, so decoding is skipped
        else:
            logits = chain.viterbi_logits()
        if logits is not None:
            logits = mark_between_words(logits, chain.mask, gold, fillers, self.config)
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
        max_tokens: int | None = None,
        teacher_scores: Tensor | None = None,
        document_ids: Tensor | None = None,
        tag_weights: Tensor | None = None,
        ruled_out: Tensor | None = None,
        outer_tags: Tensor | None = None,
        **encoder_inputs: Tensor | None,
    ) -> ChainCRF:
        """Return a batch's distribution over label paths: for posteriors, n-best paths, or a loss of your own.

        It takes the same batch as `forward`, so call it as `model.distribution(**batch)`.

        Args:
            input_ids, attention_mask, token_type_ids, feature_ids, word_mask: the tokenizer's outputs.
            labels: (B, T), used only to find the words when there is no `word_mask`.
            allowed_tags, sentence_weights, teacher_scores, tag_weights, ruled_out, outer_tags: not used, but accepted
                so that a batch can be passed whole.
            max_tokens: a smaller `encoder_window`, for this call.
            document_ids: (B,), as `forward` takes them.
            **encoder_inputs: any further inputs that the encoder takes.

        Returns:
            The `ChainCRF` over all paths. Its `given(labels, allowed_tags)` keeps only those that fit. Of several
            layers of spans it is the first's, and `distributions` returns each one's.
        """
        inputs = {"input_ids": input_ids, "token_type_ids": token_type_ids, "feature_ids": feature_ids}
        steps = {"attention_mask": attention_mask, "word_mask": word_mask, "labels": labels}
        return self.distributions(
            max_tokens=max_tokens, document_ids=document_ids, **inputs, **steps, **encoder_inputs
        )[0]

    def distributions(self, **batch: Any) -> list[ChainCRF]:
        """Return the distribution of each layer of spans, innermost first. They are independent, given the text.

        Args:
            **batch: the arguments of `distribution`, by name. The encoder reads the batch once for all the layers.
        """
        names = ("attention_mask", "word_mask", "labels", "document_ids", "max_tokens")
        attention_mask, word_mask, labels, document_ids, max_tokens = (batch.pop(name, None) for name in names)
        inputs = {name: tensor for name, tensor in batch.items() if name not in (*Supervision._fields, "outer_tags")}
        labels = without_fillers(labels, self.classifier.unused_labels)
        return self._chains(inputs, attention_mask, word_mask, labels, document_ids, {}, max_tokens)[0]

    def _chains(
        self,
        optional: dict[str, Tensor | None],
        attention_mask: Tensor | None,
        word_mask: Tensor | None,
        labels: Tensor | None,
        document_ids: Tensor | None,
        wanted: dict[str, Any],
        max_tokens: int | None = None,
    ) -> tuple[list[ChainCRF], dict[str, Any]]:
        """Return each layer's chain, and the encoder's output, in which `wanted` asks for attentions or states."""
        inputs = {name: tensor for name, tensor in optional.items() if tensor is not None}
        check_inputs(inputs, ("input_ids", "inputs_embeds", "token_type_ids", "feature_ids", *self.encoder_inputs))
        feature_ids = pop_features_for_output(self.encoder, inputs)
        tokens = inputs.get("input_ids", inputs.get("inputs_embeds"))
        if tokens is None:
            raise NeuroCRFError("give input_ids or inputs_embeds")
        shape = tuple(tokens.shape[:2])
        attention_mask = tokens.new_ones(shape, dtype=torch.long) if attention_mask is None else attention_mask
        check_shape("attention_mask", attention_mask, shape)
        inputs["attention_mask"] = attention_mask
        if word_mask is None and labels is None and self.config.steps == "words" and "input_ids" in inputs:
            word_mask = self._word_starts.find(tokens, attention_mask.bool())
        steps = find_steps(attention_mask.bool(), word_mask, labels, self.config)
        if "output_attentions" in wanted and isinstance(self.encoder, WordModel):
            raise NeuroCRFError("a small encoder has no attentions to output")
        encoded: dict[str, Any] = {}
        window = min(self.encoder_window, max_tokens or self.encoder_window)
        if shape[1] == 0:  # an empty text without special tokens, which most encoders cannot take
            hidden = torch.zeros(*shape, self.encoder_width, device=tokens.device)
        elif document_ids is not None:
            check_shape("document_ids", document_ids, shape[:1])
            if wanted:
                raise NeuroCRFError(f"{min(wanted)} is for rows that are encoded apart: leave document_ids out")
            hidden = encode_documents(self.encoder, inputs, window, document_ids)
        elif not wanted:
            hidden = encode_rows(self.encoder, inputs, window)
        elif shape[1] <= window:
            encoded = self.encoder(**inputs, **wanted)
            hidden = encoded["last_hidden_state"][:, : shape[1]]
        else:
            raise NeuroCRFError(f"{min(wanted)} is for rows of up to {window} tokens, which need one window")
        hidden = self.head_input(hidden, steps, feature_ids)
        return [head(hidden, steps) for head in self.heads], encoded

    def head_input(self, hidden_states: Tensor, steps: Tensor, feature_ids: Tensor | None) -> Tensor:
        """Turn the encoder's output into the head's input: apply dropout, and any hand features and BiLSTM.

        Args:
            hidden_states: (B, T, H), from the encoder.
            steps: (B, T), true at each word's first token.
            feature_ids: (B, T, F) for a transformer with hand features, and otherwise None.
        """
        if feature_ids is not None and not self.config.feature_sizes:
            raise NeuroCRFError("this model was built without hand features, so it takes no feature_ids")
        if not (legal := self.classifier.legal_start).is_meta:  # the encoder may end on another device
            hidden_states, steps = hidden_states.to(legal.device), steps.to(legal.device)
            feature_ids = None if feature_ids is None else feature_ids.to(legal.device)
        hidden_states = self.dropout(self.trained_layers(hidden_states))
        for layers in self.word_layers.values():
            hidden_states = layers(hidden_states, steps, feature_ids)
        return hidden_states


def _id2label(
    labels: Sequence[str] | None, id2label: dict[int, str] | None, label2id: dict[str, int] | None, count: int | None
) -> dict[int, str]:
    """Return the labels by id, from whichever of the four ways to give them were used. They must agree."""
    if isinstance(labels, str):
        raise NeuroCRFError(f"labels must be a list of strings, not the one string {labels!r}")
    given = [
        dict(enumerate(() if labels is None else labels)),
        {int(index): label for index, label in (id2label or {}).items()},
        {int(index): label for label, index in (label2id or {}).items()},
    ]
    given = [option for option in given if option]
    if not given and count:
        given = [{index: f"LABEL_{index}" for index in range(count)}]
    if not (given and given[0]):
        raise NeuroCRFError("give the labels, as labels=['O', 'B-PER', ...] or as id2label=")
    if any(option != given[0] for option in given) or count not in (None, len(given[0])):
        raise NeuroCRFError("labels, id2label, label2id and num_labels disagree")
    return given[0]
