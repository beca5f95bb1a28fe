"""Opening a saved window or features model as a bundle opens, since importing torch takes longer than most jobs."""

import json
from collections.abc import Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from hf_neurocrf.encoder_names import WORDS_PER_BATCH
from hf_neurocrf.hub.saving import FORMAT_VERSION, read_whole_save
from hf_neurocrf.inference import weights
from hf_neurocrf.limits import checked_layers
from hf_neurocrf.runtime.bundle import check_shapes, new_scorer, not_finite
from hf_neurocrf.runtime.core import Core, tokens_per_batch
from hf_neurocrf.runtime.entities import TextTagger
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.window_scorer import table_size
from hf_neurocrf.tags.label_lists import usual_tags, with_fillers
from hf_neurocrf.tags.schemes import SCHEMES, get_scheme, scheme_of_model
from hf_neurocrf.tags.spans import OUTSIDE
from hf_neurocrf.text.features.hand_features import HandFeatures
from hf_neurocrf.text.features.key_layout import KeyLayout
from hf_neurocrf.text.saved_splitting import saved_splitting
from hf_neurocrf.text.token_ids import WordIds

_BOUNDS = {"relu": (0, inf), "hardtanh": (-1, 1)}  # of the activations that only clip


def open_without_torch(folder: Path) -> TextTagger | None:
    """Return a tagger that gives what `Tagger.from_pretrained` would, or None if the folder must be left to that.

    That is so for another kind of model, for format 1, and for any damage, which `Tagger` puts into words.
    """
    try:
        return read_whole_save(folder, partial(_read, folder))
    except Exception:  # the readers of a damaged file raise errors of many types
        return None


def _read(folder: Path) -> TextTagger | None:
    config = json.loads((folder / "config.json").read_bytes())
    encoder = config["text_config"]
    is_known = config["model_type"] == "neurocrf" and config["format_version"] in range(2, FORMAT_VERSION + 1)
    is_small = encoder["model_type"] in ("neurocrf-window", "neurocrf-features")
    if not (is_known and is_small) or (folder / "adapter_config.json").exists():  # Transformers would add the adapter
        return None
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    backend, hand = Tokenizer.from_file(str(folder / "tokenizer.json")), HandFeatures(settings)
    has_sizes = (backend.get_vocab_size(False), hand.sizes) == (encoder["vocab_size"], encoder["feature_sizes"])
    if not (has_sizes and settings["tokenizer_class"] == "WordTokenizer" and settings["text_splitting"]):
        return None
    labels, unread = _labels(config), load_file(folder / "model.safetensors")
    arrays = _encoder_arrays(unread, encoder) | _head_arrays(unread, config, labels)
    check_shapes(arrays, len(labels.names), labels.layers, hand)
    if unread or not_finite(arrays) or not _has_sizes(arrays, encoder):
        return None
    splitting = saved_splitting(settings["text_splitting"], backend, OUTSIDE in labels.tags)
    batch_tokens = tokens_per_batch(WORDS_PER_BATCH, len(arrays.get("pair_bias", [0])) * labels.layers)
    core = Core(labels, WordIds(backend, hand, splitting), new_scorer(arrays), splitting, batch_tokens)
    return TextTagger(core, config["data_columns"], config.get("data_digests", ()))


def _labels(config: Mapping[str, Any]) -> Labels:
    given = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
    names = with_fillers(given, config.get("fillers", ()))
    scheme = scheme_of_model(usual_tags(names, config["scheme"]), config["scheme"])
    data_scheme = get_scheme(config["data_scheme"]) if config["data_scheme"] else scheme
    return Labels(names, scheme, data_scheme, bool(config["constrained"]), checked_layers(config.get("span_layers", 1)))


def _encoder_arrays(unread: weights.Arrays, config: Mapping[str, Any]) -> weights.Arrays:
    weight = partial(_take, unread, "encoder")
    if config["model_type"] == "neurocrf-window":
        return weights.of_window(weight, config, _BOUNDS[config["hidden_act"]])
    layout = KeyLayout(config["templates"], config["feature_names"], [config["vocab_size"], *config["feature_sizes"]])
    return weights.of_indicators(weight, layout, config.get("num_weights") is not None)


def _head_arrays(unread: weights.Arrays, config: Mapping[str, Any], labels: Labels) -> weights.Arrays:
    table = np.array((labels.scheme if labels.constrained else SCHEMES["PLAIN"]).legal_table(labels.tags))
    legal = table[1:, 1:].copy(), table[0, 1:], table[1:, 0]
    modules = ["classifier", *(f"outer_layers.{layer}.classifier" for layer in range(labels.layers - 1))]
    settings = config["head"], config["label_term"], config["transition_scale"]
    return weights.of_layers(weights.of_head(partial(_take, unread, name), *settings, legal) for name in modules)


def _take(unread: weights.Arrays, module: str, name: str) -> np.ndarray:
    return unread.pop(f"{module}.{name}")


def _has_sizes(arrays: weights.Arrays, config: Mapping[str, Any]) -> bool:
    """Tell whether the encoder's arrays have the sizes of its config, and are not another model's."""
    if "keys" in arrays:
        return (len(arrays["keys"]), arrays["weight"].shape[1]) == (config["num_indicators"], config["hidden_size"])
    window, width, hidden_size = config["window"], len(arrays["boundary"]), config["hidden_size"]
    return (
        arrays["hidden_weight"].shape == (hidden_size, window * width)
        and arrays["embeddings.0"].shape == (config["trained_vocab_size"], config["word_dim"])
        and table_size(window, width, hidden_size) > 0
    )
