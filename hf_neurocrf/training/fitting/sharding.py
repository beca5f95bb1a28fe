"""Runs whose model is sharded over several processes."""

import os
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from transformers.integrations.fsdp import is_fsdp_managed_module

from hf_neurocrf.encoders.base import WordModel
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification


def refuse_deepspeed(training_arguments: Mapping[str, Any]) -> None:
    """Refuse DeepSpeed, whose optimiser would lose the head's learning rate, and whose checkpoints we cannot check."""
    if training_arguments.get("deepspeed") or os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() == "true":
        raise NeuroCRFError("this run cannot use deepspeed: shard the model with FSDP instead")


def choose_units(trainer: Any) -> None:
    """Unless the user named the layers that FSDP wraps, leave out the one that holds the token embeddings.

    Accelerate shards those embeddings by themselves, and fails if the layer around them, such as BERT's, was sharded.
    """
    plugin, model = getattr(trainer.accelerator.state, "fsdp_plugin", None), trainer.model
    if plugin is not None and isinstance(model.encoder, WordModel):
        raise NeuroCRFError("a small encoder cannot be sharded, and has no need to be: leave fsdp out")
    if plugin is not None and not plugin.transformer_cls_names_to_wrap:
        embeddings = model.get_input_embeddings()
        around = {type(layer).__name__ for layer in model.modules() if embeddings in layer.modules()}
        present = {type(layer).__name__ for layer in model.modules()}
        plugin.transformer_cls_names_to_wrap = sorted((set(model._no_split_modules) & present) - around)


def whole_model(model: NeuroCRFForTokenClassification) -> NeuroCRFForTokenClassification:
    """Return the model, or if FSDP has sharded it, a whole copy. Every process must call this."""
    if not is_fsdp_managed_module(model):
        return model
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

    weights = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
    whole: Any = NeuroCRFForTokenClassification(deepcopy(model.config))
    whole.load_state_dict(weights)
    return whole.to(model.device).eval()
