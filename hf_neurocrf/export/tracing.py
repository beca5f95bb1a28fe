"""Having torch export a part of a model as an ONNX graph, for any batch size and length."""

import copy
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from accelerate.hooks import remove_hook_from_submodules
from accelerate.utils.modeling import get_state_dict_offloaded_model
from torch import Tensor, nn

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer

_OPSET = 18


def import_onnx() -> Any:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise NeuroCRFError(
            "export needs onnx, onnxscript and onnxruntime: install this package with its `export` extra"
        )
    return import_module("onnx")


def exportable_copy(model: NeuroCRFForTokenClassification) -> NeuroCRFForTokenClassification:
    """Copy a model to the CPU in float32 and eval mode, without the code that was bound to it for its device."""
    tensors = [*model.parameters(), *model.buffers()]
    if getattr(model, "is_quantized", False) or any(type(each) not in (Tensor, nn.Parameter) for each in tensors):
        raise NeuroCRFError("a quantised or sharded model cannot be exported: load it with whole, plain weights")
    model = copy.deepcopy(model, {id(each): _on_cpu(each) for each in tensors})  # the device never holds two copies
    offloaded = get_state_dict_offloaded_model(model) if any(each.is_meta for each in tensors) else {}
    remove_hook_from_submodules(model)
    if offloaded:
        model.load_state_dict({name: _on_cpu(each) for name, each in offloaded.items()}, assign=True)
    model.use_kernels = False
    for module in model.modules():
        if hasattr(module, "kernel_layer_name") or hasattr(module, "_original_forward"):
            vars(module).pop("forward", None)  # a Hub kernel beyond the encoder, or Accelerate's autocast
    model.encoder.set_attn_implementation("eager")  # T5's fused attention does not export, nor does flash attention
    return model.cpu().eval()


def _on_cpu(tensor: Tensor) -> Tensor:
    values = tensor.detach().to("meta" if tensor.is_meta else "cpu", copy=True)
    values = values.float() if values.is_floating_point() else values
    return nn.Parameter(values, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else values


def example_inputs(tokenizer: NeuroCRFTokenizer) -> Mapping[str, Tensor]:
    """Return a batch that has padding, and whose sizes are not 1, which torch would take for constants."""
    return tokenizer([["a"] * 3, ["a"] * 2], is_split_into_words=True, padding=True, return_tensors="pt")


@contextmanager
def in_plain_torch() -> Iterator[None]:
    """Suspend the caller's autocast and default device, which would otherwise become part of an export."""
    with torch.autocast("cpu", enabled=False), torch.device("cpu"):
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the messages of torch's exporter and of onnxruntime's quantiser, which are about their own insides."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


@quietly()
def export_graph(
    part: nn.Module, example: Mapping[str, Tensor], outputs: list[str], model: NeuroCRFForTokenClassification
) -> Any:
    """Return the `ONNXProgram` for a part of `model`, which takes the example's tensors in their order."""
    # An earlier export leaves torch's unrolled LSTM in this private cache, which would fix the length of this graph.
    getattr(torch.ops.aten.lstm.input, "_dispatch_cache", {}).clear()
    try:
        program: Any = torch.onnx.export(
            part.eval(),
            tuple(example.values()),
            input_names=list(example),
            output_names=outputs,
            dynamic_shapes=[{0: "batch", 1: "length"}] * len(example),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise NeuroCRFError(
            f"torch cannot export this {model.config.text_config.model_type} encoder to ONNX: tag with the model itself"
        ) from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which hold local paths
    return program
