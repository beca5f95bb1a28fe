"""The best paths of a text in which some types occur at most once.

A search over sets of used types doubles with each type. So it takes in only those that the best paths repeat, and is
run again while its own result repeats another. What it ends with is the best under fewer rules, and keeps them all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels.once import extend_once
from hf_neurocrf.limits import MAX_ONCE_STATES
from hf_neurocrf.messages import argument, listed
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.path_reader import PathReader
from hf_neurocrf.runtime.rules.facts import FactKeeper


class Searched(NamedTuple):
    """A batch of chains in one layer, and their best paths (B, T)."""

    chains: Chains
    paths: np.ndarray
    texts: np.ndarray  # (B,), the number of each row's text


def keep_once(
    batches: Sequence[Searched],
    once: Collection[str],
    used_up: Mapping[int, Collection[str]],
    reader: PathReader,
    keeper: FactKeeper,
) -> None:
    """Mend, in place, the paths of each text that repeats a type. The batches hold all the chains of their texts.

    Args:
        batches: the chains and their paths.
        once: the types that may not repeat.
        used_up: for each text, those of them that rules have settled.
        reader, keeper: the model's.
    """
    active: dict[int, set[str]] = defaultdict(set)
    while batches and (
        repeats := [(text, kind) for text, kind in _repeats(batches, once, reader) if kind not in used_up.get(text, ())]
    ):
        for text, kind in repeats:
            active[text].add(kind)
        rows: dict[int, list[tuple[Searched, int]]] = {text: [] for text, _ in repeats}
        for batch in batches:
            for row in np.flatnonzero(np.isin(batch.texts, list(rows))).tolist():
                rows[batch.texts[row]].append((batch, row))
        for text, own in rows.items():
            _search(own, sorted(active[text]), keeper)


def _repeats(batches: Iterable[Searched], once: Collection[str], reader: PathReader) -> list[tuple[int, str]]:
    """Return each text and type of `once` that has several spans there."""
    count, codes = len(reader.types), []
    for batch in batches:
        segments = reader.segments(batch.paths)
        codes.append(batch.texts[segments[:, 0]] * count + segments[:, 3])
    ordered = np.sort(np.concatenate(codes))
    repeated = (divmod(code, count) for code in set(ordered[1:][ordered[1:] == ordered[:-1]].tolist()))
    return [(text, reader.types[kind]) for text, kind in repeated if reader.types[kind] in once]


def _search(rows: Sequence[tuple[Searched, int]], types: Sequence[str], keeper: FactKeeper) -> None:
    """Write the best paths of one text's chains, which together open each of the types at most once."""
    steps = [np.flatnonzero(batch.chains.mask[row]) for batch, row in rows]
    if (states := sum(map(len, steps)) * len(keeper.types) << len(types)) > MAX_ONCE_STATES:
        raise NeuroCRFError(
            f"a text repeats {listed(types)}, and finding its best path without that takes {states:,} states, more "
            f"than the limit of {MAX_ONCE_STATES:,}: give {argument('once')} fewer types, or split the text"
        )
    bits = np.array([1 << types.index(kind) if kind in types else 0 for kind in keeper.types])
    best, passes = np.array([0, *[-inf] * (2 ** len(types) - 1)]), []
    for (batch, row), places in zip(rows, steps, strict=True):
        pointers = np.zeros((len(places), len(best), len(bits)), np.int16)
        last = extend_once(batch.chains.scores, row, bits, keeper.joins, best, pointers)
        best = last.max(1)
        passes.append((batch.paths[row], places, pointers, last.argmax(1)))
    if best.max() == -inf:
        raise NeuroCRFError(
            f"no legal path has at most one span of {listed(types)}, given the fixed tags and the rules"
        )
    used = int(best.argmax())
    for path, places, pointers, last_labels in reversed(passes):
        label = last_labels[used]
        for step in reversed(range(len(places))):
            path[places[step]], before = label, pointers[step, used, label]
            used ^= 0 if step and keeper.joins[before, label] else bits[label]
            label = before
