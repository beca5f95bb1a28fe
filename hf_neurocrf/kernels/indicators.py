"""Finding which of the features encoder's indicators fire at each word. `KeyLayout` says what a key is."""

import numpy as np

from hf_neurocrf.kernels.support.jit import kernel


@kernel
def find_rows(
    ids: np.ndarray, lengths: np.ndarray, parts: np.ndarray, edges: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each word's indicators start, and their places among the sorted `keys`.

    `ids` (N, F) are the words of sentences with these `lengths`, and `edges` (F,) stand for them past a sentence. Each
    of `parts` (P, 4) is a template, an offset, a column of `ids` and its factor, or the column -1 and its first key.
    """
    templates = parts[-1, 0] + 1
    starts, rows = np.empty(len(ids) + 1, np.int64), np.empty(len(ids) * templates + 1, np.int32)
    wanted, lows = np.empty(templates, np.int64), np.empty(templates, np.uintp)
    starts[0] = first = found = 0
    for length in lengths:
        for n in range(first, first + length):
            for p in range(len(parts)):
                template, near, column, factor = parts[p, 0], n + parts[p, 1], parts[p, 2], parts[p, 3]
                if column < 0:
                    wanted[template], lows[template] = factor, 0
                else:
                    wanted[template] += factor * (
                        ids[near, column] if first <= near < first + length else edges[column]
                    )
            left = len(keys)
            while left > 1:  # the templates' binary searches go in step, so that their loads overlap
                half = np.uintp(left // 2)
                for t in range(templates):
                    lows[t] += half * np.uintp(keys[lows[t] + half] <= wanted[t])
                left -= left // 2
            for t in range(templates):
                rows[found] = lows[t]
                found += keys[lows[t]] == wanted[t]
            starts[n + 1] = found
        first += length
    return starts, rows[:found]
