"""Reading features by name from MessagePack, and numbering them in a hash table.

A library writes nested lists and dicts in that format several times as fast as a loop in Python can visit them.
"""

from typing import NamedTuple

import numpy as np

from hf_neurocrf.kernels.rows import FIRST
from hf_neurocrf.kernels.support.jit import inline, kernel

DONE, FULL, MALFORMED = range(3)

_OTHER, _TEXT, _LIST, _MAP, _UNSIGNED, _SIGNED, _FLOAT = range(7)
_DEEPEST, _COLON = 32, ord(":")
_LARGEST = 1e12  # an amount whose gradient can still be squared in float32


def _first_bytes() -> np.ndarray:
    """Return (256, 3): by a value's first byte, its kind, a number or size in that byte, or the bytes of one after."""
    table = np.zeros((256, 3), np.int64)
    for kind, first, numbers in [
        (_UNSIGNED, 0, range(128)),
        (_MAP, 0x80, range(16)),
        (_LIST, 0x90, range(16)),
        (_TEXT, 0xA0, range(32)),
        (_UNSIGNED, 0xC2, range(2)),  # False and True
        (_UNSIGNED, 0xE0, range(-32, 0)),
    ]:
        table[first : first + len(numbers)] = [(kind, number, 0) for number in numbers]
    for kind, first, sizes in [
        (_TEXT, 0xC4, (1, 2, 4)),  # bytes
        (_FLOAT, 0xCB, (8,)),
        (_UNSIGNED, 0xCC, (1, 2, 4, 8)),
        (_SIGNED, 0xD0, (1, 2, 4, 8)),
        (_TEXT, 0xD9, (1, 2, 4)),
        (_LIST, 0xDC, (2, 4)),
        (_MAP, 0xDE, (2, 4)),
    ]:
        table[first : first + len(sizes)] = [(kind, 0, size) for size in sizes]
    return table


_FIRST_BYTES = _first_bytes()


class _Table(NamedTuple):
    """Name a is `text[ends[a - 1]:ends[a]]`."""

    text: np.ndarray
    ends: np.ndarray
    slots: np.ndarray  # a hash table of the names' numbers, with 0 where it is empty
    counts: np.ndarray  # how many names there are, and how many of them are in the slots
    grows: bool  # whether a new name is added, or else left out


class _Work(NamedTuple):
    attributes: np.ndarray
    amounts: np.ndarray
    name: np.ndarray  # of the feature that is being read
    opened: np.ndarray  # (depth, 3) for each list or dict around it: its kind, its entries left, and its name's length


@kernel
def read_features(
    packed: np.ndarray, text: np.ndarray, ends: np.ndarray, slots: np.ndarray, counts: np.ndarray, grows: bool
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Read a list of sequences of items. Return a status, each sequence's length, and the parts of `Items`.

    The other arguments are those of `_Table`. If an item is `MALFORMED`, the last length counts the items before it.
    """
    table, size = _Table(text, ends, slots, counts, grows), len(packed)
    while counts[1] < counts[0]:
        counts[1] += 1
        slots[_slot(table, text, np.intp(ends[counts[1] - 1]), np.intp(ends[counts[1]]))] = counts[1]
    opened = np.empty((_DEEPEST, 3), np.int64)
    work = _Work(np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.uint8), opened)
    _, sequences, at = _header(packed, FIRST)
    starts, lengths, status, items = np.empty(size + 1, np.int64), np.empty(sequences, np.int64), DONE, 0
    starts[0] = sequence = 0
    while status == DONE and sequence < sequences:
        kind, count, at = _header(packed, at)
        lengths[sequence], status = 0, DONE if kind == _LIST else MALFORMED
        while status == DONE and lengths[sequence] < count:
            status, at, starts[items + 1] = _read_item(packed, at, table, work, starts[items])
            items += 1
            lengths[sequence] += status == DONE
        sequence += 1
    found = starts[items]
    return status, lengths[:sequence], starts[: items + 1], work.attributes[:found], work.amounts[:found]


@inline
def _read_item(packed: np.ndarray, at: int, table: _Table, work: _Work, found: int) -> tuple[int, int, int]:
    """Add an item's attributes to the `found` that there are. Return a status, the place after it, and their number."""
    outer, left, at = _header(packed, at)
    depth = prefix = FIRST
    if not _TEXT <= outer <= _MAP:
        return MALFORMED, at, found
    while left or depth:
        if not left:
            depth -= 1
            outer, left, prefix = work.opened[depth]
            continue
        if outer == _TEXT:  # python-crfsuite takes a string for a list of its characters
            kind, size = _TEXT, min(1 + (packed[at] >= 0xC0) + (packed[at] >= 0xE0) + (packed[at] >= 0xF0), left)
        else:
            kind, size, at = _header(packed, at)
        if kind != _TEXT:
            return MALFORMED, at, found
        length, amount = _copy(packed, at, size, work.name, prefix), 1.0
        at, left = at + size, left - (size if outer == _TEXT else 1)
        if outer == _MAP:
            kind, size, at = _header(packed, at)
            work.name[length] = _COLON
            if kind == _TEXT:
                length, at = _copy(packed, at, size, work.name, length + 1), at + size
            elif kind >= _UNSIGNED:
                amount = np.int64(size).view(np.float64) if kind == _FLOAT else np.float64(size)
            elif kind != _OTHER and depth < _DEEPEST:
                work.opened[depth, 0], work.opened[depth, 1], work.opened[depth, 2] = outer, left, prefix
                outer, left, prefix, depth = kind, size, length + 1, depth + 1
                continue
            else:
                return MALFORMED, at, found
        if not abs(amount) < _LARGEST:
            return MALFORMED, at, found
        if amount or table.grows:  # in training, an amount of 0 gives an attribute a weight
            number = _number(table, work.name, length)
            if number < 0:
                return FULL, at, found
            work.attributes[found], work.amounts[found] = number, amount
            found += number > 0
    return DONE, at, found


@inline
def _number(table: _Table, name: np.ndarray, length: int) -> int:
    """Return the number of `name[:length]`: 0 if it is left out, or -1 if there is no room to add it."""
    slot, count = _slot(table, name, FIRST, length), table.counts[0]
    if table.grows and not table.slots[slot]:
        if count + 1 == len(table.ends) or table.ends[count] + length > len(table.text):
            return -1
        table.ends[count + 1] = _copy(name, FIRST, length, table.text, np.intp(table.ends[count]))
        table.slots[slot] = table.counts[0] = table.counts[1] = count + 1
    return table.slots[slot]


@inline
def _header(packed: np.ndarray, at: int) -> tuple[int, int, int]:
    """Return the kind of the value at a place, its number, size or float's bits, and the place after that."""
    kind, number, size = _FIRST_BYTES[packed[np.uintp(at)]]
    for index in range(size):
        number = number << 8 | packed[at + 1 + index]
    if kind == _SIGNED:
        number = number << 64 - 8 * size >> 64 - 8 * size
    return kind, number, at + 1 + size


@inline
def _copy(source: np.ndarray, first: int, count: int, target: np.ndarray, into: int) -> int:
    for index in range(count):
        target[np.uintp(into + index)] = source[np.uintp(first + index)]
    return into + count


@inline
def _slot(table: _Table, source: np.ndarray, first: int, stop: int) -> int:
    """Return the slot that has the name `source[first:stop]`, or the empty one that it would take."""
    code, last = np.uint64(stop - first), len(table.slots) - 1
    for index in range(first, stop):  # FNV-1a, whose high bits are the well mixed ones
        code = (code ^ np.uint64(source[np.uintp(index)])) * np.uint64(0x100000001B3)
    slot = np.intp(code * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & last
    while table.slots[slot]:
        start, end = table.ends[table.slots[slot] - 1], table.ends[table.slots[slot]]
        differences = end - start - (stop - first)
        for index in range(0 if differences else stop - first):
            differences |= source[np.uintp(first + index)] ^ table.text[np.uintp(start + index)]
        if not differences:
            break
        slot = slot + 1 & last
    return slot  # type: ignore[return-value]
