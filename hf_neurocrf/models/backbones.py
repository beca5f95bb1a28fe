"""Any Transformers model, reduced to an encoder of tokens."""

import inspect
from typing import Any

import torch
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    PreTrainedConfig,
    PreTrainedModel,
)

from hf_neurocrf.errors import NeuroCRFError

_DEFAULT_WINDOW = 512  # for relative positions, which set no limit of their own
HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "revision",
    "subfolder",
    "token",
    "trust_remote_code",
)


def load_backbone(name: str, **options: Any) -> PreTrainedModel:
    """`options` go to `from_pretrained`."""
    config = options.get("config") or AutoConfig.from_pretrained(
        name, **{key: options[key] for key in HUB_OPTIONS if key in options}
    )
    if config.model_type == "neurocrf":
        raise NeuroCRFError(f"{name} is a NeuroCRF already: open it with from_pretrained")
    return _encoder_of(_auto_class(config).from_pretrained(name, **options))


def build_backbone(config: PreTrainedConfig) -> PreTrainedModel:
    return _encoder_of(_auto_class(config).from_config(config, trust_remote_code=False))


def token_limit(encoder: PreTrainedModel) -> int:
    """The longest row that the encoder's positions cover."""
    table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    if isinstance(table, torch.nn.Embedding) and table.padding_idx is not None:
        return table.num_embeddings - table.padding_idx - 1  # RoBERTa's positions start after its padding id
    limit = getattr(encoder.config, "max_position_embeddings", None) or 0
    return limit if limit > 0 else _DEFAULT_WINDOW


@torch.no_grad()
def output_width(encoder: PreTrainedModel) -> int:
    """Measured, since it is not always `hidden_size`."""
    ids = torch.ones((1, 4), dtype=torch.long, device=encoder.device)
    return encoder(input_ids=ids, attention_mask=ids)[0].shape[-1]


def _auto_class(config: PreTrainedConfig) -> Any:
    return AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel


def _encoder_of(model: Any) -> PreTrainedModel:
    if "add_pooling_layer" in inspect.signature(type(model).__init__).parameters:
        model.pooler = None  # unused weights break DistributedDataParallel
    model.config.use_cache, model.config.return_dict = False, True
    return model.get_encoder() if model.config.is_encoder_decoder else model
