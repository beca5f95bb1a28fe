"""Any Transformers model as an encoder of tokens: loading it, measuring it, and its defaults for training."""

import inspect
import logging
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any

import torch
from torch import nn
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    PreTrainedConfig,
    PreTrainedModel,
)

from hf_neurocrf.encoders.placement import encoder_alone, input_device
from hf_neurocrf.encoders.profile import EncoderProfile, Recipe
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.loading import no_loading_report

logger = logging.getLogger(__name__)

# The arguments of `from_pretrained` that say where to find a checkpoint.
HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
    "trust_remote_code",
)

DROPOUT_FIELD = "classifier_dropout"
# `train` gives the head a learning rate of its own, so the transitions need a smaller scale than under a plain
# Trainer. Adam needs float32 weights.
TAGGER_DEFAULTS: dict[str, Any] = {"transition_scale": 10.0, "dtype": "float32"}

_RECIPE = Recipe(
    learning_rate=5e-5,
    head_learning_rate=1e-3,
    batch_size=16,
    epochs=3,
    min_steps=500,
    max_epochs=20,
    warmup=0.1,
    weight_decay=0.01,
    max_grad_norm=1.0,
    sampling="group_by_length",
    prefers_cpu=False,
)
_NARROW_RECIPE = replace(_RECIPE, learning_rate=2e-4)  # BERT's rate leaves a model of half its width undertrained
_FROZEN_RECIPE = replace(_RECIPE, learning_rate=3e-3, head_learning_rate=None, epochs=6)
_NARROW_WIDTH = 384
# The families that the tests train under the CPU's autocast. Not every model can run there: the first DeBERTa cannot.
RUN_IN_BF16 = ("albert", "bert", "deberta-v2", "distilbert", "electra", "modernbert", "mpnet", "roberta", "xlm-roberta")

_DEFAULT_TOKEN_LIMIT = 512  # for models with relative positions, which state no limit


def profile(config: PreTrainedConfig, frozen: bool) -> EncoderProfile:
    """Return a transformer's profile. Its recipe depends on its width, and on whether its weights are frozen."""
    is_narrow = getattr(config, "hidden_size", inf) <= _NARROW_WIDTH
    recipe = _FROZEN_RECIPE if frozen else _NARROW_RECIPE if is_narrow else _RECIPE
    return EncoderProfile(
        description=f"a {config.model_type} encoder",
        recipe=replace(recipe, prefers_bf16=config.model_type in RUN_IN_BF16 and not is_narrow),
        card_fields=(),
        spelling_features=(),
        search_ranges={"dropout": (0.0, 0.3)},
        sees_far=True,
        dropout_field=DROPOUT_FIELD,
        tagger_defaults=TAGGER_DEFAULTS,
    )


def hub_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out the arguments that say where to find a checkpoint, which its config and its tokenizer need too."""
    return {name: options[name] for name in HUB_OPTIONS if options.get(name) is not None}


def load_encoder(name: str, **options: Any) -> PreTrainedModel:
    """Load a pretrained model as an encoder. `options` go to its `from_pretrained`."""
    config = options.get("config") or AutoConfig.from_pretrained(name, **hub_options(options))
    if config.model_type == "neurocrf":
        raise NeuroCRFError(f"{name} is a NeuroCRF already: open it with from_pretrained")
    with no_loading_report():
        model, report = _auto_class(config).from_pretrained(name, **options | {"output_loading_info": True})
    if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
        logger.warning(f"{name} lacks {len(missing):,} of its weights, such as {min(missing)}, so they start at random")
    return as_encoder(model)


def build_encoder(config: PreTrainedConfig) -> PreTrainedModel:
    """Make an encoder with random weights, from the config of any model that the Auto classes know."""
    return as_encoder(_auto_class(config).from_config(config, trust_remote_code=False))


def as_encoder(model: Any) -> PreTrainedModel:
    """Strip a model of what a tagger does not use: its pooler, its cache, and any decoder beside its encoder."""
    if "add_pooling_layer" in inspect.signature(type(model).__init__).parameters:
        model.pooler = None  # unused weights break DistributedDataParallel
    elif isinstance(getattr(model, "pooler", None), nn.Module):
        model.pooler.requires_grad_(False)  # the model calls it in any case
    model.config.use_cache, model.config.return_dict = False, True
    return encoder_alone(model) if model.config.is_encoder_decoder else model


def token_limit(encoder: PreTrainedModel) -> int:
    """Return the most tokens that the encoder's position embeddings cover."""
    table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    if isinstance(table, nn.Embedding) and table.padding_idx is not None:
        return table.num_embeddings - table.padding_idx - 1  # RoBERTa's positions start after its padding id
    limit = getattr(encoder.config, "max_position_embeddings", None) or 0
    return limit if limit > 0 else _DEFAULT_TOKEN_LIMIT


@torch.no_grad()
def output_width(encoder: PreTrainedModel) -> int:
    """Measure the size of the encoder's output, which is not always its config's `hidden_size`."""
    return encoder(**probe_inputs(encoder))[0].shape[-1]


def probe_inputs(encoder: PreTrainedModel, ids: torch.Tensor | None = None) -> dict[str, torch.Tensor]:
    """Return a batch that any encoder takes: of these ids, or one short row. BROS needs boxes too."""
    ids = (torch.arange(1, 5)[None] if ids is None else ids).to(input_device(encoder))
    boxes = {"bbox": ids.new_zeros(*ids.shape, 4)} if "bbox" in inspect.signature(encoder.forward).parameters else {}
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), **boxes}


def embedding_layers(encoder: PreTrainedModel) -> list[nn.Module]:
    """Return every layer that looks tokens up in the input embeddings. T5 calls a second one that shares the table."""
    table = encoder.get_input_embeddings().weight
    return [layer for layer in encoder.modules() if isinstance(layer, nn.Embedding) and layer.weight is table]


def _auto_class(config: PreTrainedConfig) -> Any:
    return AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel
