"""From sequences of features with their tags to a trained model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from time import perf_counter
from typing import Any

import numpy as np

from hf_neurocrf.cores import usual_threads
from hf_neurocrf.crfsuite.attributes import Names
from hf_neurocrf.crfsuite.model import SEQUENCES_AT_ONCE, Model, limits_of
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels.batch import NO_TAG
from hf_neurocrf.limits import MAX_LABELS
from hf_neurocrf.linear.fitting import Choice, fit
from hf_neurocrf.linear.lbfgs import Search
from hf_neurocrf.linear.objective import Corpus
from hf_neurocrf.linear.table import unless_ones
from hf_neurocrf.linear.weights import ONES, Items
from hf_neurocrf.messages import showing_options
from hf_neurocrf.tags.schemes import scheme_of_labels
from hf_neurocrf.tags.spans import UNKNOWN


@dataclass
class TrainingLog:
    """What each iteration reached.

    Attributes:
        iterations: for each, its "num", "loss", "time" and "active_features", and with held-out sequences their
            "item_accuracy_float".
        verbose: whether each is printed.
        score: gives a model's accuracy on the held-out sequences, while training lasts.
    """

    iterations: list[dict[str, float]]
    verbose: bool = False
    score: Callable[[Model], float] | None = None

    @property
    def last_iteration(self) -> dict[str, float] | None:
        """The last of `iterations`."""
        return self.iterations[-1] if self.iterations else None


def labelled(sequences: Iterable[Any], tags: Iterable[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Pair each sequence with its tags, or raise if they are not as many."""
    if not (isinstance(sequences, Iterable) and isinstance(tags, Iterable)):
        raise NeuroCRFError("X and y must both be lists, of sequences and of their tags")
    for number, (items, own) in enumerate(zip_longest(sequences, tags)):
        if items is None or own is None:
            raise NeuroCRFError(
                f"sequence {number} has no {'items' if items is None else 'tags'}: X and y must pair up"
            )
        if not isinstance(own, Iterable):
            raise NeuroCRFError(f"sequence {number} needs a list of tags, one for each item, but has {own!r:.40}")
        yield items, list(own)


def train_model(
    sequences: Iterator[tuple[Any, list[Any]]],
    choice: Choice,
    search: Search,
    scheme: str | None,
    unknown_tag: str | None,
    n_jobs: int | None,
    log: TrainingLog,
) -> Model:
    """Fit a model, and add each iteration to the log."""
    corpus, labels, names = _read(sequences, unknown_tag)
    if scheme:
        _check_scheme(corpus, labels, scheme)
    steps = fit(corpus, limits_of(labels, scheme), choice, search, n_jobs if n_jobs and n_jobs > 0 else usual_threads())
    fitted, started = next(steps), perf_counter()
    for number, fitted in enumerate(steps, 1):
        active = np.count_nonzero(fitted.weights != 0) + np.count_nonzero(fitted.transitions)
        entry = {"num": number, "loss": fitted.loss, "time": perf_counter() - started, "active_features": int(active)}
        entry |= {"item_accuracy_float": log.score(Model.of(fitted, labels, names, scheme))} if log.score else {}
        log.iterations.append(entry)
        if log.verbose:
            print(" ".join(f"{name}={value:.6g}" for name, value in entry.items()))
        started = perf_counter()
    return Model.of(fitted, labels, names, scheme)


def _read(sequences: Iterator[tuple[Any, list[Any]]], unknown_tag: str | None) -> tuple[Corpus, list[str], Names]:
    """Return the corpus, its labels, and the names of its attributes."""
    names, parts, lengths, tags = Names(), [], list[int](), []
    while group := list(islice(sequences, SEQUENCES_AT_ONCE)):
        (starts, attributes, amounts), counts = names.read([items for items, _ in group], len(lengths))
        parts.append(Items(starts.copy(), attributes.copy(), unless_ones(amounts).copy()))  # without their spare room
        for count, (_, own) in zip(counts.tolist(), group, strict=True):
            if count != len(own):
                raise NeuroCRFError(f"sequence {len(lengths)} has {count} items but {len(own)} tags")
            lengths.append(count)
            tags += own
    if odd := [tag for tag in tags if not (tag is None or isinstance(tag, str))]:
        raise NeuroCRFError(f"a tag must be a string, or None if it is unknown; got {odd[0]!r:.40}")
    labels = [str(tag) for tag in dict.fromkeys(tags) if tag not in (None, unknown_tag)]
    if not labels:
        raise NeuroCRFError("there is nothing to train on: no item has a tag")
    if len(labels) > MAX_LABELS:
        raise NeuroCRFError(f"training takes up to {MAX_LABELS:,} different tags, and there are {len(labels):,}")
    ids = {label: index for index, label in enumerate(labels)}
    return (
        Corpus(_joined(parts), np.array(lengths), np.array([ids.get(tag, NO_TAG) for tag in tags])),
        labels,
        names,
    )


def _joined(parts: list[Items]) -> Items:
    starts = np.append(0, np.concatenate([np.diff(part.starts) for part in parts]).cumsum())
    amounts = ONES
    if any(len(part.amounts) for part in parts):
        amounts = np.concatenate([own if len(own) else np.ones(len(numbers), np.float32) for _, numbers, own in parts])
    return Items(starts, np.concatenate([part.attributes for part in parts]), amounts)


def _check_scheme(corpus: Corpus, labels: list[str], name: str) -> None:
    with showing_options({"Columns(unknown_tag=...)": "CRF(unknown_tag=...)"}):
        scheme = scheme_of_labels(labels, name)
    ends = corpus.lengths.cumsum()
    for number, own in enumerate(np.split(corpus.tags, ends[:-1])):
        tags = [UNKNOWN if tag == NO_TAG else labels[tag] for tag in own.tolist()]
        if tags and scheme.count_illegal(tags):
            raise NeuroCRFError(f"sequence {number} has tags that {scheme.name} forbids: mend them with convert_tags")
