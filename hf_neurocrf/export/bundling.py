"""Writing a bundle, which `hf_neurocrf.runtime.load` opens."""

import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save as write_arrays
from torch import Tensor, nn

from hf_neurocrf.encoders.base import WordModel
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.export.tracing import (
    example_inputs,
    export_graph,
    exportable_copy,
    import_onnx,
    in_plain_torch,
    quietly,
)
from hf_neurocrf.files.streams import whole_file
from hf_neurocrf.hub.saving import check_new_folder
from hf_neurocrf.inference.arrays import PLAIN_HEADS, has_array_scorer, head_arrays, scorer_arrays
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.messages import argument
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.runtime.bundle import FORMAT_VERSION, SETTINGS_FILE, TOKENIZER_FILE, WEIGHTS_FILE, checksums, load
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.graphs import ENCODER_FILE, LAYERS_FILE
from hf_neurocrf.runtime.rules.rule_set import Rules
from hf_neurocrf.text.token_ids import PieceIds

_TRIAL_WORDS = "Ada Okafor , 36 , flew from Oslo to New Harbour on Monday .".split()
_TOLERANCE = 1e-3  # on a posterior probability
_ONE_FILE_BYTES = 2**30  # a larger encoder keeps its weights beside its graph, since protobuf stops at 2 GiB


@in_plain_torch()
def export_bundle(
    model: NeuroCRFForTokenClassification,
    tokenizer: Any,
    folder: str | Path,
    int8: bool = False,
    rules: Rules | None = None,
) -> None:
    """Write all that `hf_neurocrf.runtime.load` needs to tag raw text, with neither torch nor Transformers.

    A transformer or a BiLSTM becomes an ONNX graph, which needs the package's `export` extra.

    Args:
        model: the model, on any device and in any precision. It is left as it is, and a float32 copy is exported.
        tokenizer: the model's tokenizer.
        folder: a new or empty folder. The bundle appears there whole, or not at all.
        int8: whether to quantise a transformer's weights to 8 bits, which is smaller and faster, and less exact.
        rules: rules that the bundle is to keep to. It holds their terms and phrases as plain text.

    Raises:
        NeuroCRFError: if the model cannot be exported, or if its bundle fails a trial against it.

    Examples:
        >>> from hf_neurocrf import Sentence, build_model, export_bundle
        >>> model, tokenizer = build_model([Sentence(["Ada", "left"], ["B-PER", "O"])])
        >>> export_bundle(model, tokenizer, "bundle")
    """
    folder = Path(folder).resolve()
    check_new_folder(folder)
    if type(model.classifier) not in PLAIN_HEADS:
        raise NeuroCRFError(f"a bundle cannot hold a {type(model.classifier).__name__}: merge any adapter first")
    if int8 and isinstance(model.encoder, WordModel):
        raise NeuroCRFError(f"{argument('int8')} is for a transformer: a small encoder would gain nothing")
    tagger = Tagger(exportable_copy(model), tokenizer)
    tagger.with_own_rules(Decoding(rules=rules))  # which checks them
    folder.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(folder) as draft:
        draft.mkdir()
        settings = _write_weights(tagger, draft) | ({"rules": rules.to_dict()} if rules else {})
        _write_settings(settings, draft)
        _try_out(tagger, draft)
        if int8:
            _quantise(draft / ENCODER_FILE, _is_large(tagger.model))
            _write_settings(settings, draft)


def _write_settings(settings: dict[str, Any], folder: Path) -> None:
    (folder / SETTINGS_FILE).write_bytes(json.dumps(settings | {"checksums": checksums(folder)}).encode())


def _write_weights(tagger: Tagger, folder: Path) -> dict[str, Any]:
    """Write every file but the settings, and return those."""
    model, core = tagger.model, tagger.core
    is_arrays = has_array_scorer(model)
    backend = copy.deepcopy(tagger.tokenizer.backend_tokenizer)
    backend.no_padding()
    backend.no_truncation()
    (folder / TOKENIZER_FILE).write_bytes(backend.to_str().encode())
    (folder / WEIGHTS_FILE).write_bytes(write_arrays(scorer_arrays(model) if is_arrays else head_arrays(model)))
    return {
        "format_version": FORMAT_VERSION,
        "labels": core.labels.names,
        "scheme": model.config.scheme,
        "data_scheme": model.config.data_scheme,
        "constrained": core.labels.constrained,
        "batch_tokens": core.batch_tokens,
        "graphs": None if is_arrays else _write_graphs(tagger, folder),
        "tokens": core.ids.settings._asdict() if isinstance(core.ids, PieceIds) else None,
        "splitting": core.splitting.to_dict(),
        "data_columns": tagger.data_columns,
        "data_digests": tagger.data_digests,
        "hand_features": core.ids.hand.settings,
    } | ({"span_layers": core.labels.layers} if core.labels.layers > 1 else {})


def _write_graphs(tagger: Tagger, folder: Path) -> dict[str, Any]:
    """Write the encoder's graph, and that of any layers before the head. Return what `GraphScorer` must know."""
    import_onnx()
    model, example = tagger.model, example_inputs(tagger.tokenizer)
    features = {"feature_ids": example["feature_ids"]} if tagger.tokenizer.word_features.sizes else {}
    inputs = {name: example[name] for name in ("input_ids", "attention_mask", "token_type_ids") if name in example}
    if isinstance(model.encoder, WordModel):
        inputs |= features
    encoder = _Encoder(model, list(inputs))
    export_graph(encoder, inputs, ["states"], model).save(folder / ENCODER_FILE, external_data=_is_large(model))
    if has_layers := bool(model.trained_layers or model.word_layers):
        with torch.no_grad():
            inputs = {"states": encoder(*inputs.values()), "steps": example["word_mask"].bool()}
        inputs |= features if model.config.feature_sizes else {}
        export_graph(_Layers(model), inputs, ["joined"], model).save(folder / LAYERS_FILE, external_data=False)
    return {"has_layers": has_layers, "limit": model.encoder_window}


def _try_out(tagger: Tagger, folder: Path) -> None:
    """Compare the bundle with the model, since an export can fix a size or a branch to that of its example."""
    sentences = [(_TRIAL_WORDS * 12)[:count] for count in (140, 9, 1)]
    for batch in (sentences, sentences[-1:]):
        ours, theirs = (
            np.stack([Chains(scores).marginals() for scores in core.score(core.ids.encode(batch, []), None)])
            for core in (load(folder).core, tagger.core)
        )
        if not np.abs(ours - theirs).max() < _TOLERANCE:
            raise NeuroCRFError(
                f"the export of this {tagger.model.config.text_config.model_type} encoder gives other scores"
            )


@quietly()
def _quantise(path: Path, is_large: bool) -> None:
    """Replace a graph by one with 8-bit weights, whose activations are quantised as it runs."""
    from onnxruntime.quantization import quantize_dynamic

    graph = import_onnx().load(path)
    del graph.graph.value_info[:]  # torch's shapes would conflict with those that quantising infers
    for old in path.parent.glob(f"{path.name}*"):
        old.unlink()
    # Without `reduce_range`, sums of products overflow on processors that lack VNNI instructions.
    quantize_dynamic(graph, path, per_channel=True, reduce_range=True, use_external_data_format=is_large)


def _is_large(model: nn.Module) -> bool:
    return sum(tensor.nbytes for tensor in model.state_dict().values()) > _ONE_FILE_BYTES


class _Encoder(nn.Module):
    """A model's encoder, taking the inputs of these names in order."""

    def __init__(self, model: NeuroCRFForTokenClassification, names: list[str]) -> None:
        super().__init__()
        self.encoder, self.names = model.encoder, names

    def forward(self, ids: Tensor, mask: Tensor, other: Tensor | None = None) -> Tensor:
        return self.encoder(**dict(zip(self.names, (ids, mask, other), strict=False)))[0]


class _Layers(nn.Module):
    """The layers between a model's encoder and its head."""

    def __init__(self, model: NeuroCRFForTokenClassification) -> None:
        super().__init__()
        self.model = model

    def forward(self, states: Tensor, steps: Tensor, feature_ids: Tensor | None = None) -> Tensor:
        return self.model.head_input(states, steps, feature_ids)
