"""Encoding a batch: short rows apart from long ones, rows past the limit in windows, and a document's rows as one."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers.integrations import is_deepspeed_zero3_enabled
from transformers.integrations.fsdp import is_fsdp_managed_module

from hf_neurocrf.encoders.base import WordModel
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.text.windows import CPU_CALL_COST, length_groups, token_windows

_MIN_WINDOWS_PER_CALL = 8
_CALL_COST_PER_THREAD = 64  # in tokens. One thread measures 30 to 80, and more threads need more rows to keep busy.
_GPU_CALL_COST = 4096  # in tokens. It has not been measured, so it is set high.
_IMAGES = ("pixel_values", "image")  # an input for each row, whatever its shape


def encode_rows(encoder: PreTrainedModel, inputs: Mapping[str, Tensor], limit: int) -> Tensor:
    """Return (B, T, H) hidden states for rows of any length. The encoder sees at most `limit` tokens at once."""
    mask = inputs["attention_mask"]
    batch, length = mask.shape
    if length > limit:
        return _in_windows(encoder, inputs, limit)
    if isinstance(encoder, WordModel) or _is_traced() or mask.numel() <= _call_cost(mask) or _needs_one_call(encoder):
        return _states(encoder, inputs)
    ends = (mask.bool() * torch.arange(1, length + 1, device=mask.device)).amax(1).clamp(min=1).tolist()
    groups = length_groups(ends, _call_cost(mask))
    if len(groups) == 1 or _uncuttable(inputs):
        return _states(encoder, inputs)
    states = []
    for rows in groups:
        end = ends[rows[0]]
        part = {name: tensor[rows] if name in _IMAGES else tensor[rows, :end] for name, tensor in inputs.items()}
        states.append(pad(_states(encoder, part), (0, 0, 0, length - end)))
    order = [row for rows in groups for row in rows]
    return torch.cat(states)[sorted(range(batch), key=order.__getitem__)]


def encode_documents(encoder: PreTrainedModel, inputs: Mapping[str, Tensor], limit: int, documents: Tensor) -> Tensor:
    """Return what `encode_rows` does, but encode consecutive rows as one where `documents` (B,) has the same value."""
    if isinstance(encoder, WordModel):
        raise NeuroCRFError("document_ids are for a transformer: a small encoder reads each row by itself")
    if names := [*_uncuttable(inputs), *inputs.keys() & {"position_ids", *_IMAGES}]:
        raise NeuroCRFError(f"{names[0]} is for one row, so it cannot be given with document_ids")
    apart = inputs["attention_mask"].bool()
    kept, groups = documents.to(apart.device).unique_consecutive(return_inverse=True)
    lengths = groups.new_zeros(len(kept)).index_add(0, groups, apart.sum(1))
    joined = torch.arange(max(int(lengths.max()), 1), device=apart.device) < lengths[:, None]

    def moved(values: Tensor, source: Tensor, target: Tensor) -> Tensor:
        empty = values.new_zeros(*target.shape, *values.shape[2:])
        return empty.index_put((target.to(values.device),), values[source.to(values.device)])

    states = encode_rows(encoder, {name: moved(given, apart, joined) for name, given in inputs.items()}, limit)
    return moved(states, joined, apart)


def _states(encoder: PreTrainedModel, inputs: Mapping[str, Tensor]) -> Tensor:
    return encoder(**inputs)[0][:, : inputs["attention_mask"].shape[1]]  # the states of an image may follow the text's


def _call_cost(mask: Tensor) -> int:
    return min(CPU_CALL_COST, _CALL_COST_PER_THREAD * torch.get_num_threads()) if mask.is_cpu else _GPU_CALL_COST


def _is_traced() -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def _needs_one_call(encoder: PreTrainedModel) -> bool:
    """Tell whether each call waits for the other processes, so that one that made more calls than they would hang."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return False
    return is_fsdp_managed_module(encoder) or is_deepspeed_zero3_enabled() or encoder.is_gradient_checkpointing


def _uncuttable(inputs: Mapping[str, Tensor]) -> list[str]:
    """Name the inputs that have no value for each token, and are not images."""
    shape = inputs["attention_mask"].shape
    return [name for name, tensor in inputs.items() if name not in _IMAGES and tensor.shape[:2] != shape]


def _in_windows(encoder: PreTrainedModel, inputs: Mapping[str, Tensor], limit: int) -> Tensor:
    """Encode in overlapping windows. Each token's state comes from the window in which it has the most context."""
    if names := [*_uncuttable(inputs), *inputs.keys() & {"position_ids"}]:
        raise NeuroCRFError(f"{names[0]} is for rows of up to {limit} tokens, which need one window")
    attended = inputs["attention_mask"].bool()
    # A position is an index into the flattened batch.
    flat = torch.arange(attended.numel(), device=attended.device).view_as(attended)
    windows = [window for row, mask in zip(flat, attended, strict=True) for window in _windows(row[mask], limit)]
    calls = [list(range(len(windows)))]
    if not _needs_one_call(encoder):
        most = max(len(attended), _MIN_WINDOWS_PER_CALL)
        groups = length_groups([len(positions) for positions, _ in windows], _call_cost(attended))
        calls = [group[first : first + most] for group in groups for first in range(0, len(group), most)]
    states: dict[int, Tensor] = {}
    for call in calls:
        positions = pad_sequence([windows[index][0] for index in call], batch_first=True, padding_value=-1)
        rows = positions[:, 0] // attended.shape[1]
        batch = {
            name: given[rows] if name in _IMAGES else given.flatten(0, 1)[positions] for name, given in inputs.items()
        }
        hidden = _states(encoder, batch | {"attention_mask": (positions >= 0).long()})
        states |= {index: window[windows[index][1]] for index, window in zip(call, hidden, strict=True)}
    joined = torch.cat([states[index] for index in range(len(windows))])
    return joined.new_zeros(*attended.shape, joined.shape[-1]).index_put((attended.to(joined.device),), joined)


def _windows(positions: Tensor, limit: int) -> Iterator[tuple[Tensor, slice]]:
    """Cut one row's positions into windows, and yield each with the slice of it whose states are kept."""
    if not len(positions):  # an empty row still needs one token to encode, whose state is not kept
        yield positions.new_zeros(1), slice(0)
        return
    for window, kept in token_windows(len(positions), limit):
        yield positions[window], kept
