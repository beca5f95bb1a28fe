"""Encoding rows that are longer than the encoder's limit, in overlapping windows."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

_MIN_WINDOWS_PER_CALL = 8


def encode_in_windows(encoder: nn.Module, inputs: dict[str, Tensor], limit: int) -> Tensor:
    """(B, T, H) hidden states, 0 at padding. Each token's comes from the window in which it has most context."""
    attended = inputs["attention_mask"].bool()
    # The positions of each window's tokens, and of those whose states it supplies, count through the flattened batch.
    flat = torch.arange(attended.numel(), device=attended.device).view_as(attended)
    windows = [window for row, mask in zip(flat, attended, strict=True) for window in _windows(row[mask], limit)]
    states = []
    per_call = max(len(attended), _MIN_WINDOWS_PER_CALL)
    for first in range(0, len(windows), per_call):
        group = windows[first : first + per_call]
        positions = pad_sequence([positions for positions, _ in group], batch_first=True, padding_value=-1)
        batch = {name: tensor.flatten(0, 1)[positions] for name, tensor in inputs.items()}
        hidden = encoder(**batch | {"attention_mask": (positions >= 0).long()})[0]
        states += [window[kept] for window, (_, kept) in zip(hidden, group, strict=True)]
    joined = torch.cat(states)
    return joined.new_zeros(*attended.shape, joined.shape[-1]).index_put((attended,), joined)


def _windows(positions: Tensor, limit: int) -> Iterator[tuple[Tensor, slice]]:
    """Windows over one row, each with the part of it to keep. Neighbours share at least a quarter of their tokens.

    Every window starts and ends with the row's own first and last token: for most encoders, the special ones.
    """
    if len(positions) <= limit:
        yield positions if len(positions) else positions.new_zeros(1), slice(len(positions))
        return
    body = limit - 2
    last = len(positions) - 1 - body
    starts = [*range(1, last, body - body // 4), last]
    seams = [(start + body + following) // 2 for start, following in pairwise(starts)]
    for start, begin, stop in zip(starts, [0, *seams], [*seams, len(positions)], strict=True):
        window = torch.cat([positions[:1], positions[start : start + body], positions[-1:]])
        yield window, slice(begin - start + 1, stop - start + 1)
