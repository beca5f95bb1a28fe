"""Sums over paths, and their gradients."""

from math import inf, isnan

import numpy as np

from hf_neurocrf.kernels import log_space, rescaled
from hf_neurocrf.kernels.batch import (
    NO_TAG,
    SHARED,
    Batch,
    SentenceSteps,
    new_steps,
    read_steps,
    transition,
)
from hf_neurocrf.kernels.gradients import Gradients, clear, write_counts, write_nodes
from hf_neurocrf.kernels.rows import FIRST, NO, YES, zero_rows
from hf_neurocrf.kernels.support.jit import kernel, routine
from hf_neurocrf.kernels.support.memory import pointer_to
from hf_neurocrf.kernels.tape import Tape, new_tape

WRONG_TAG = -1


@kernel
def sum_paths(
    batch: Batch, tags: np.ndarray, allowed: np.ndarray, values: np.ndarray, gradients: Gradients, first: int, stop: int
) -> int:
    """Fill `values` and `gradients` for those of rows `first:stop` whose value is NaN: see `operators.Kernels.sums`.

    `tags` and `allowed` are empty if they were not given. Returns how many sweeps ran in log space, or `WRONG_TAG`.
    """
    differentiate = len(gradients.start) > 0
    buffer, tape = new_steps(batch), new_tape(batch)
    weight, slow = np.float64(differentiate), 0
    for b in range(first, stop):
        if not isnan(values[b]):
            continue
        sentence = read_steps(batch, b, buffer)
        if len(tags) and _has_wrong_tag(sentence, tags[b], len(batch.edge_index)):
            return WRONG_TAG
        if differentiate:
            clear(batch, b, sentence, tape, gradients)
        values[b] = 0.0
        if not len(sentence.nodes):
            write_counts(batch, b, tape, gradients)
            continue
        # log p = log Z(paths that fit) - log Z(all paths), so with tags this sweep's gradients have weight -1.
        values[b], in_logs = sweep(batch, sentence, tape, -weight if len(tags) else weight, gradients.transitions, YES)
        slow, overwrite = slow + in_logs, YES
        if len(tags):
            if _is_one_path(sentence, tags[b], allowed):
                fitting = _score_path(batch, sentence, tape, tags[b], weight, gradients.transitions)
            else:
                if differentiate:
                    write_nodes(batch, b, sentence, tape.gamma, gradients, overwrite)
                    overwrite = NO
                restrict(sentence, b, tags, allowed, len(batch.edge_index))
                fitting, in_logs = sweep(batch, sentence, tape, weight, gradients.transitions, NO)
                slow += in_logs
            # With no legal path, -inf - -inf would be NaN. The minimum undoes rounding above 0.
            values[b] = -inf if values[b] == -inf else np.minimum(fitting - values[b], 0.0)
        if differentiate:
            write_nodes(batch, b, sentence, tape.gamma, gradients, overwrite)
            write_counts(batch, b, tape, gradients)
    return slow


@routine
def sweep(
    batch: Batch, sentence: SentenceSteps, tape: Tape, weight: float, gradient: np.ndarray, overwrite: bool
) -> tuple[float, bool]:
    """Run the forward pass and, unless `weight` is 0, the backward pass (see `rescaled.backward`).

    Returns log Z, and whether the tape is in log space.
    """
    log_z, faint, raised = rescaled.forward(batch, sentence, tape)
    in_logs = isnan(log_z)
    if (faint or raised) and not in_logs:
        rescaled.backward(batch, sentence, tape, 1.0, gradient[:0], NO, tape.scale.least)
        in_logs = not rescaled.is_exact(len(sentence.nodes), tape, raised)
    if in_logs:
        log_z = log_space.forward(batch, sentence, tape)
        if overwrite and len(gradient) and batch.layout != SHARED:
            zero_rows(gradient, sentence.rows[0], sentence.rows[len(sentence.rows) - 1] + 1)
    if log_z == -inf:
        zero_rows(tape.gamma, FIRST, len(sentence.nodes))
    elif weight and in_logs:
        log_space.backward(batch, sentence, tape, weight, gradient)
    elif weight:
        rescaled.backward(batch, sentence, tape, weight, gradient, overwrite, 0.0)
    return log_z, in_logs


@routine
def _has_wrong_tag(sentence: SentenceSteps, tags: np.ndarray, labels: int) -> bool:
    wrong = False
    for n in range(len(sentence.positions)):
        tag = tags[sentence.positions[n]]
        wrong |= (tag != NO_TAG) & ((tag < 0) | (tag >= labels))
    return wrong


@routine
def _is_one_path(sentence: SentenceSteps, tags: np.ndarray, allowed: np.ndarray) -> bool:
    """Return whether every step's tag is known and no label sets are given, so that at most one path fits."""
    known = not len(allowed)
    for t in sentence.positions:
        known &= tags[t] != NO_TAG
    return known


@routine
def restrict(sentence: SentenceSteps, b: int, tags: np.ndarray, allowed: np.ndarray, labels: int) -> None:
    """Set to -inf the scores of the labels that `tags` or `allowed` rule out."""
    for n, t in enumerate(sentence.positions):
        nodes, tag = pointer_to(sentence.nodes, n, 0), tags[b, t]
        for j in range(labels if tag != NO_TAG else 0):
            nodes[j] = nodes[j] if j == tag else -inf
        if len(allowed):
            own = allowed[b, t]
            for j in range(labels):
                nodes[j] = nodes[j] if own[j] else -inf


@routine
def _score_path(
    batch: Batch, sentence: SentenceSteps, tape: Tape, tags: np.ndarray, weight: float, gradient: np.ndarray
) -> float:
    """Return the score of the path `tags`, and add `weight` times its gradient where `rescaled.backward` would."""
    score, previous = 0.0, FIRST
    for n, t in enumerate(sentence.positions):
        tag = tags[t]
        score += sentence.nodes[n, tag] + (transition(batch, sentence.rows[n], previous, tag) if n else 0.0)
        if weight:
            tape.gamma[n, tag] += weight
        if n and batch.layout == SHARED:
            tape.counts[previous, tag] += weight
        elif n and len(gradient) and batch.edge_index[previous, tag] >= 0:
            gradient[sentence.rows[n], batch.edge_index[previous, tag]] += weight
        previous = tag
    return score
