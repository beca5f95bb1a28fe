"""A trained model: its weights by name, how it scores sequences, and its file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load as read_arrays
from safetensors.numpy import save as write_arrays

from hf_neurocrf.crfsuite.attributes import Names, as_strings
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import reading
from hf_neurocrf.kernels.batch import Batch, new_batch
from hf_neurocrf.kernels.sparse import IN_ORDER, sum_weights
from hf_neurocrf.linear.fitting import Fitted
from hf_neurocrf.linear.objective import Limits, padded_batches
from hf_neurocrf.linear.weights import Items, Weights
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.tags.schemes import get_scheme

FORMAT_VERSION = 1
SEQUENCES_AT_ONCE = 256


def limits_of(labels: Sequence[Any], scheme: str | None) -> Limits:
    """Return what a tagging scheme allows of these labels. Without one, all is legal."""
    return Limits.of(get_scheme(scheme).legal_table(labels) if scheme else np.ones((len(labels) + 1,) * 2, bool))


@dataclass(frozen=True, eq=False)
class Model:
    """The weights that are not 0.

    Attributes:
        labels: the K labels, in the order in which training met them.
        text, ends: the names of the attributes that have a weight, as `Names` holds them. They are sorted, since the
            order in which they came would give the training text away.
        weights: those of the attributes, which are numbered from 1.
        transitions: (K, K).
        scheme: the tagging scheme that paths must keep to, if any.
    """

    labels: list[str]
    text: np.ndarray
    ends: np.ndarray
    weights: Weights
    transitions: np.ndarray
    scheme: str | None

    @classmethod
    def of(cls, fitted: Fitted, labels: list[str], names: Names, scheme: str | None) -> "Model":
        """Keep what fitting found for the attributes with these names."""
        numbers, columns, values = fitted.pruned(len(labels))
        kept, owners = np.unique(numbers, return_inverse=True)
        own = names.as_bytes(kept)
        by_name = sorted(range(len(own)), key=own.__getitem__)
        order = np.argsort(pairs := (np.argsort(by_name)[owners] + 1) * len(labels) + columns)
        weights = Weights.of_pairs(pairs[order], values[order], len(kept) + 1, len(labels))
        text = np.frombuffer(bytearray().join(map(own.__getitem__, by_name)), np.uint8)
        ends = np.append(0, np.fromiter(map(len, own), int)[by_name].cumsum()).astype(np.int32)
        return cls(labels, text, ends, weights, fitted.transitions, scheme)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_pickle, (self.to_bytes({}),)  # a pickle then opens wherever a file does

    @cached_property
    def attributes(self) -> list[str]:
        return as_strings(self.text, self.ends)

    @cached_property
    def state_features(self) -> dict[tuple[str, str], float]:
        numbers, columns = np.divmod(self.weights.pairs(len(self.labels)), len(self.labels))
        found = zip(numbers.tolist(), columns.tolist(), self.weights.values.tolist(), strict=True)
        return {(self.attributes[number - 1], self.labels[column]): value for number, column, value in found}

    @cached_property
    def transition_features(self) -> dict[tuple[str, str], float]:
        pairs = np.argwhere(self.transitions).tolist()
        return {(self.labels[i], self.labels[j]): float(self.transitions[i, j]) for i, j in pairs}

    @cached_property
    def _prepared(self) -> tuple[Names, Batch]:
        limits, labels = limits_of(self.labels, self.scheme), len(self.labels)
        transitions, mask = self.transitions + limits.transitions, np.ones((1, 1), bool)
        batch = new_batch(np.zeros((1, labels), np.float32), transitions, limits.start, limits.end, mask)
        return Names(self.text, self.ends), batch

    def chain(self, sequence: Any) -> Chains:
        """Score one sequence."""
        items, _ = self._prepared[0].read((sequence,))
        return self._chains(items, np.ones((1, len(items.starts) - 1), bool), IN_ORDER)

    def chains(self, sequences: Iterable[Any]) -> Iterator[tuple[int, Iterator[tuple[list[int], Chains]]]]:
        """For each group of sequences, yield their number, and batches with the places in the group of their rows."""
        remaining, done = iter(sequences), 0
        while group := list(islice(remaining, SEQUENCES_AT_ONCE)):
            items, lengths = self._prepared[0].read(group, done)
            batches = padded_batches(lengths, len(self.labels))
            yield len(group), ((rows.tolist(), self._chains(items, mask, places)) for rows, mask, places in batches)
            done += len(group)

    def _chains(self, items: Items, mask: np.ndarray, places: np.ndarray) -> Chains:
        emissions = np.empty((mask.size, len(self.labels)), np.float32)
        sum_weights(*items, *self.weights, places, emissions)
        return Chains(self._prepared[1]._replace(emissions=emissions, mask=mask))

    def to_bytes(self, parameters: dict[str, Any]) -> bytes:
        """Return a safetensors file, in which the array "settings" is JSON with the labels and the `parameters`."""
        settings = {"format_version": FORMAT_VERSION, "labels": self.labels, "scheme": self.scheme}
        encoded = json.dumps(settings | {"parameters": parameters}, default=np.generic.item).encode()
        arrays = {"settings": np.frombuffer(encoded, np.uint8), "text": self.text, "ends": self.ends}
        return write_arrays(arrays | self.weights._asdict() | {"transitions": self.transitions})

    def write(self, path: Path, parameters: dict[str, Any]) -> None:
        """Write the file whole or not at all, in place of any that is there."""
        draft = path.with_name(f".writing-{token_hex(4)}")
        try:
            draft.write_bytes(self.to_bytes(parameters))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def read_model(path: Path) -> tuple[Model, dict[str, Any]]:
    """Return the model in a file, and the parameters that were saved with it."""
    with reading(path, NeuroCRFError):
        return _from_bytes(path.read_bytes())


def _from_pickle(content: bytes) -> Model:
    return _from_bytes(content)[0]


def _from_bytes(content: bytes) -> tuple[Model, dict[str, Any]]:
    if content.startswith(b"lCRF"):
        raise NeuroCRFError("this is a model of CRFsuite's own, which we do not read: fit it again")
    try:
        arrays = {name: array.copy() for name, array in read_arrays(content).items()}
        settings = json.loads(arrays["settings"].tobytes())
        if (version := settings["format_version"]) != FORMAT_VERSION:
            raise NeuroCRFError(f"this CRF has format version {version!r:.20}: upgrade hf-neurocrf to open it")
        text, ends, transitions, labels = arrays["text"], arrays["ends"], arrays["transitions"], settings["labels"]
        weights = Weights(*(arrays[name] for name in Weights._fields))
        kinds = [(each.dtype, each.shape) for each in (text, ends, transitions)]
        if not (
            kinds == [("uint8", (ends[-1],)), ("int32", (ends.size,)), ("float32", (len(labels), len(labels)))]
            and ends[0] == 0
            and (np.diff(ends) >= 0).all()
            and np.isfinite(transitions).all()
            and weights.is_sound(len(ends), len(labels))
        ):
            raise ValueError("its arrays do not fit together")
        return Model(labels, text, ends, weights, transitions, settings["scheme"]), settings["parameters"]
    except NeuroCRFError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise NeuroCRFError(f"this is no saved CRF, or a damaged one: {error}") from error
