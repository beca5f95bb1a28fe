"""One ONNX graph from token ids to the Viterbi path. torch exports the scores, and the decoder is written in ONNX."""

import json
from pathlib import Path

from torch import Tensor, nn

from hf_neurocrf.encoders.lookup import pop_features_for_output
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.export.tracing import example_inputs, export_graph, exportable_copy, import_onnx, in_plain_torch
from hf_neurocrf.files.streams import whole_file
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.runtime.head import layer_prefix

_MAX_BYTES = 2**31  # protobuf's limit on one file
_SCORES = ["emissions", "transitions", "start", "end", "steps"]

# delta_t(j) = emissions_t(j) + max_i(delta_{t-1}(i) + transitions_t(i, j)), carried unchanged where there is no step.
# `transitions` is (B, T, K, K), or (1, 1, K, K) if shared: hence the position modulo its length.
_VITERBI = """
viterbi (float[B, T, K] emissions, float[b, t, K, K] transitions, float[B, K] start, float[K] end, bool[B, T] steps)
    => (int64[batch, length] tags)
{
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    none = Constant <value_int = -100> ()
    last = Constant <value_ints = [-1]> ()
    second = Constant <value_ints = [1]> ()
    shape = Shape (emissions)
    count = Gather (shape, one)
    positions = Range (zero, count, one)
    transitions_shape = Shape (transitions)
    period = Gather (transitions_shape, one)
    is_step = Unsqueeze (steps, last)
    ones = Cast <to = 7> (is_step)
    seen = CumSum (ones, one)
    is_later = Greater (seen, one)
    final, pointers = Scan <num_scan_inputs = 4, scan_input_axes = [0, 1, 1, 1], body = forward (
        delta, position, emission, f_step, f_later) => (next_delta, pointer)
    {
        index = Mod (position, period)
        pairs = Gather <axis = 1> (transitions, index)
        column = Unsqueeze (delta, last)
        candidates = Add (column, pairs)
        pointer = ArgMax <axis = 1, keepdims = 0> (candidates)
        best = ReduceMax <keepdims = 0> (candidates, second)
        arrival = Where (f_later, best, delta)
        moved = Add (arrival, emission)
        top = ReduceMax (moved, second)
        centred = Sub (moved, top)
        next_delta = Where (f_step, centred, delta)
    }> (start, positions, emissions, is_step, is_later)
    closing = Add (final, end)
    last_tag = ArgMax <axis = 1> (closing)
    first_tag, path = Scan <num_scan_inputs = 2, scan_input_axes = [0, 1], scan_input_directions = [1, 1],
        scan_output_axes = [1], scan_output_directions = [1], body = backward (
        tag, b_pointer, b_step) => (earlier_tag, given)
    {
        source = GatherElements <axis = 1> (b_pointer, tag)
        earlier_tag = Where (b_step, source, tag)
        given = Where (b_step, tag, none)
    }> (last_tag, pointers, is_step)
    tags = Squeeze (path, last)
}
"""


@in_plain_torch()
def export_onnx(model: NeuroCRFForTokenClassification, tokenizer: NeuroCRFTokenizer, path: str | Path) -> None:
    """Write a model as one ONNX graph, with Viterbi decoding inside. This needs the package's `export` extra.

    The graph takes the tokenizer's outputs, of any batch size and length. Its output, `tags`, has a label id at each
    word and -100 elsewhere. Its metadata holds, as JSON, `labels`, `max_length`, the most tokens in a row, and
    `splitting`, which says how raw text must be split for it. `tokenizer.split` does that. A model with several
    layers of spans has an output for each further layer too: `layer2_tags`, `layer3_tags` and so on.

    Args:
        model: the model, on any device and in any precision. It is left as it is, and a float32 copy is exported.
        tokenizer: the model's tokenizer.
        path: the file to write. An earlier file there is replaced only when the new one is whole.

    Raises:
        NeuroCRFError: if the model takes 2 GiB or more in float32, is quantised, or torch cannot export its encoder.

    Examples:
        >>> from hf_neurocrf import Sentence, build_model, export_onnx
        >>> model, tokenizer = build_model([Sentence(["Ada", "left"], ["B-PER", "O"])])
        >>> export_onnx(model, tokenizer, "model.onnx")
    """
    onnx, model = import_onnx(), exportable_copy(model)
    if sum(tensor.nbytes for tensor in model.state_dict().values()) >= _MAX_BYTES:
        raise NeuroCRFError("the model is over 2 GiB, which is the most that one ONNX file holds")
    names = ["input_ids", "attention_mask", "word_mask"]
    if tokenizer.word_features.sizes:
        names.append("feature_ids")
    example = example_inputs(tokenizer)
    prefixes = [layer_prefix(layer) for layer in range(model.config.span_layers)]
    scores = [prefix + name for prefix in prefixes for name in _SCORES]
    graph = export_graph(_Scores(model), {name: example[name] for name in names}, scores, model).model_proto
    graph.graph.value_info.extend(graph.graph.output)
    del graph.graph.output[:]
    for prefix in prefixes:
        decoder = onnx.compose.add_prefix_graph(
            onnx.parser.parse_graph(_VITERBI), "viterbi/", rename_inputs=False, rename_outputs=False
        )
        decoder = onnx.compose.add_prefix_graph(decoder, prefix)
        graph.graph.node.extend(decoder.node)
        graph.graph.output.extend(decoder.output)
    splitting = tokenizer.splitting_for(model.config).to_dict()
    metadata = {"labels": model.config.labels, "max_length": model.encoder_window, "splitting": splitting}
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in metadata.items()})
    with whole_file(Path(path)) as draft:
        draft.write_bytes(graph.SerializeToString())
        Path(path).unlink(missing_ok=True)


class _Scores(nn.Module):
    """The part of the graph that torch exports: from the tokenizer's outputs to the decoder's inputs."""

    def __init__(self, model: NeuroCRFForTokenClassification) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, word_mask: Tensor, feature_ids: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        model = self.model
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask, "feature_ids": feature_ids}
        for_output = pop_features_for_output(model.encoder, inputs)
        hidden = model.encoder(**inputs)[0]
        steps = (attention_mask * word_mask) > 0
        hidden, scores = model.head_input(hidden, steps, for_output), []
        for head in model.heads:
            emissions, transitions, start, end = head.dense_scores(hidden, steps)
            transitions = transitions if transitions.ndim == 4 else transitions[None, None]
            scores += [emissions, transitions, start.expand(input_ids.shape[0], -1), end, steps]
        return tuple(scores)
