"""The estimator, with sklearn-crfsuite's parameters, methods and attributes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from inspect import signature
from itertools import chain
from numbers import Integral, Real
from operator import eq
from pathlib import Path
from typing import Any, Self

import numpy as np

from hf_neurocrf.crfsuite.model import Model, read_model
from hf_neurocrf.crfsuite.training import TrainingLog, labelled, train_model
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import check_new_file
from hf_neurocrf.linear.fitting import Choice
from hf_neurocrf.linear.lbfgs import Search
from hf_neurocrf.runtime.chains import Chains


@dataclass(eq=False, repr=False)
class CRF:
    """A classic CRF over your own features. It takes the place of `sklearn_crfsuite.CRF`, and minimises the same loss.

    A sequence is a list of items. An item is a list of strings, or a dict whose values are strings, numbers, booleans,
    or such lists or dicts. A parameter that is None has CRFsuite's default.

    Args:
        algorithm: "lbfgs". CRFsuite's other algorithms, and the parameters that only they take, are refused.
        min_freq: the least sum of values with which a feature must be seen with a label to get a weight for it; 0.
        all_possible_states: whether every feature gets a weight for every label, which is much slower.
        all_possible_transitions: whether pairs of labels that were never seen get a weight too.
        c1: the L1 penalty, which sets most weights to 0; 0 by default.
        c2: the L2 penalty; 1 by default.
        max_iterations: the most iterations. By default there is no limit.
        num_memories: how many steps the curvature is estimated from; 6.
        epsilon: stop once the gradient's norm is under this share of the weights' norm; 1e-5.
        period, delta: stop once `period` iterations, 10, lower the loss by under the share `delta`, 1e-5.
        linesearch: "Backtracking", which is the only kind.
        max_linesearch: the most sizes to try for one step; 20.
        verbose: whether to print a line for each iteration.
        model_filename: a file that `fit` writes, in our own format. Until `fit` is called, the model is read from it.
        keep_tempfiles: changes nothing, since there are none.
        scheme: a tagging scheme, such as "IOB2". Paths that break it are then impossible, in training and in tagging.
        unknown_tag: the tag, such as "?", of an item that was left unlabelled, as None always is. Training sums over
            every label that it might have.
        n_jobs: how many threads `fit` uses: by default all the cores, or `OMP_NUM_THREADS`. No result depends on it.

    Examples:
        >>> from hf_neurocrf.crfsuite import CRF
        >>> X = [[{"word": "Ada", "title": True}, {"word": "left", "title": False}]]
        >>> crf = CRF(c1=0.1, c2=0.1).fit(X, [["B-PER", "O"]])
        >>> crf.predict_single([{"word": "Bo", "title": True}, {"word": "left"}])
        ['B-PER', 'O']
    """

    algorithm: str | None = None
    min_freq: float | None = None
    all_possible_states: bool | None = None
    all_possible_transitions: bool | None = None
    c1: float | None = None
    c2: float | None = None
    max_iterations: int | None = None
    num_memories: int | None = None
    epsilon: float | None = None
    period: int | None = None
    delta: float | None = None
    linesearch: str | None = None
    max_linesearch: int | None = None
    _: KW_ONLY
    verbose: bool = False
    model_filename: str | Path | None = None
    keep_tempfiles: bool = False
    scheme: str | None = None
    unknown_tag: str | None = None
    n_jobs: int | None = None
    calibration_eta: None = None
    calibration_rate: None = None
    calibration_samples: None = None
    calibration_candidates: None = None
    calibration_max_trials: None = None
    pa_type: None = None
    c: None = None
    error_sensitive: None = None
    averaging: None = None
    variance: None = None
    gamma: None = None
    trainer_cls: None = None

    def __post_init__(self) -> None:
        self._model: Model | None = None
        self.training_log_: TrainingLog | None = None

    def fit(self, X: Iterable[Any], y: Iterable[Any], X_dev: Any = None, y_dev: Any = None) -> Self:
        """Train the model, and return it.

        Args:
            X: the sequences. It may be a generator, whose features are then never all in memory.
            y: a list of tags for each sequence.
            X_dev, y_dev: sequences whose accuracy after each iteration is printed or logged. They change no weight.

        Raises:
            NeuroCRFError: for a parameter that is refused, a malformed feature, or tags that do not fit.
        """
        if (X_dev is None) != (y_dev is None):
            raise NeuroCRFError("give both X_dev and y_dev, or neither")
        choice, search = self._checked_parameters()
        held_out = [] if X_dev is None else list(labelled(X_dev, y_dev))
        score = (lambda model: _accuracy(model, held_out, self.unknown_tag)) if held_out else None
        log = TrainingLog([], self.verbose, score)
        self._model = train_model(labelled(X, y), choice, search, self.scheme, self.unknown_tag, self.n_jobs, log)
        self.training_log_ = TrainingLog(log.iterations)
        if self.model_filename is not None:
            self._model.write(Path(self.model_filename), self._saved_parameters())
        return self

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        """Find each sequence's most probable tags.

        Args:
            X: the sequences.

        Returns:
            An array of objects, with a list of tags for each sequence. If the sequences are all of one length it has
            two dimensions instead, as sklearn-crfsuite's has.
        """
        return np.array(_answers(self._fitted(), X, _best_tags), object)

    def predict_single(self, xseq: Any) -> list[str]:
        """Find the most probable tags of one sequence.

        Args:
            xseq: its items.
        """
        model = self._fitted()
        return list(map(model.labels.__getitem__, model.chain(xseq).argmax()[0].tolist()))

    def predict_marginals(self, X: Iterable[Any]) -> np.ndarray:
        """Find the probability of each label at each item.

        Args:
            X: the sequences.

        Returns:
            An array of objects, with a list for each sequence, and in that a dict by label for each item. Its shape
            is that of `predict`.
        """
        return np.array(_answers(self._fitted(), X, _marginals), object)

    def predict_marginals_single(self, xseq: Any) -> list[dict[str, float]]:
        """Find the probability of each label at each item of one sequence.

        Args:
            xseq: its items.
        """
        model = self._fitted()
        chains = model.chain(xseq)
        return _marginals(model, chains)[0] if chains.mask.size else []

    def predict_n_best(self, X: Iterable[Any], n: int) -> np.ndarray:
        """Find each sequence's `n` most probable lists of tags, or all of them if there are fewer.

        Args:
            X: the sequences.
            n: how many to find.

        Returns:
            An array of objects, with a list for each sequence of (tags, probability), the most probable first.
        """
        found = _answers(self._fitted(), X, lambda model, chains: _ranked(model, chains, n), lambda: [([], 1.0)])
        return np.fromiter(found, object, len(found))

    def score(self, X: Iterable[Any], y: Iterable[Any]) -> float:
        """Return the share of the labelled items that get the right tag.

        Args:
            X: the sequences.
            y: a list of tags for each.
        """
        return _accuracy(self._fitted(), list(labelled(X, y)), self.unknown_tag)

    def save(self, path: str | Path) -> None:
        """Write the model and its parameters to a safetensors file, which runs no code when it is loaded.

        Args:
            path: a new file.
        """
        check_new_file(Path(path))
        self._fitted().write(Path(path), self._saved_parameters())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote.

        Args:
            path: the file.

        Raises:
            NeuroCRFError: if it is damaged, or is a model of CRFsuite's own.
        """
        model, parameters = read_model(Path(path))
        crf = cls().set_params(**parameters)
        crf._model = model
        return crf

    @property
    def classes_(self) -> list[str] | None:
        """The labels, in the order in which training met them. Like the attributes below, it is None until `fit`."""
        return self._of_model(lambda model: list(model.labels))

    @property
    def attributes_(self) -> list[str] | None:
        """The names of the features that have a weight, such as "word:Ada", sorted."""
        return self._of_model(lambda model: list(model.attributes))

    @property
    def num_attributes_(self) -> int | None:
        """How many features have a weight."""
        return self._of_model(lambda model: len(model.ends) - 1)

    @property
    def size_(self) -> int | None:
        """The bytes that `save` writes."""
        return self._of_model(lambda model: len(model.to_bytes(self._saved_parameters())))

    @property
    def state_features_(self) -> dict[tuple[str, str], float] | None:
        """Each weight that is not 0, by its feature's name and its label."""
        return self._of_model(lambda model: model.state_features)

    @property
    def transition_features_(self) -> dict[tuple[str, str], float] | None:
        """Each weight of a transition that is not 0, by the label before and the label after."""
        return self._of_model(lambda model: model.transition_features)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name, for scikit-learn.

        Args:
            deep: changes nothing, since no parameter is an estimator.
        """
        own = signature(type(self)).parameters.values()  # which a subclass may have changed
        return {each.name: getattr(self, each.name) for each in own if each.kind is not each.VAR_KEYWORD}

    def _fields(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}

    def set_params(self, **parameters: Any) -> Self:
        """Change some parameters, for the next `fit`, and return the estimator.

        Args:
            **parameters: their new values.
        """
        if unknown := parameters.keys() - self.get_params().keys() - {each.name for each in fields(self)}:
            raise NeuroCRFError(f"CRF has no parameter {min(unknown)!r}")
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        changed = (f"{f.name}={value!r}" for f in fields(self) if (value := getattr(self, f.name)) is not f.default)
        return f"CRF({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self.classes_ is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False, dict=True))

    def _of_model(self, read: Callable[[Model], Any]) -> Any:
        has_file = self.model_filename is not None and Path(self.model_filename).is_file()
        return read(self._fitted()) if self._model or has_file else None

    def _fitted(self) -> Model:
        if self._model is None:
            if self.model_filename is None:
                raise NeuroCRFError("this CRF is not trained yet: call fit")
            self._model, _ = read_model(Path(self.model_filename))
        return self._model

    def _saved_parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self._fields().items() if name not in ("model_filename", "n_jobs")}

    def _checked_parameters(self) -> tuple[Choice, Search]:
        given = self._fields()
        for name, offered in {"algorithm": "lbfgs", "linesearch": "Backtracking"}.items():
            if str(given.get(name, offered)).lower().replace("-", "") != offered.lower():
                raise NeuroCRFError(f"the {name} {given[name]!r} is not offered: leave it out, for {offered}")
        if refused := [each.name for each in fields(self) if each.type is None and each.name in given]:
            raise NeuroCRFError(f"{refused[0]} is not offered, since L-BFGS is the only algorithm: leave it out")
        search: dict[str, Any] = {each.name: each.type for each in fields(Search) if each.name in given}
        for name, kind in search.items():
            least = int(name in ("num_memories", "max_linesearch"))
            if not (
                isinstance(given[name], Real) and least <= given[name] < np.inf and kind(given[name]) == given[name]
            ):
                wanted = "a whole number" if kind is int else "a number"
                raise NeuroCRFError(f"{name} must be {wanted} of at least {least}, got {given[name]!r}")
        if not isinstance(given.get("min_freq", 0), Real) or not isinstance(given.get("n_jobs", 1), Integral):
            raise NeuroCRFError("min_freq must be a number, and n_jobs a whole number")
        for name in ("all_possible_states", "all_possible_transitions"):
            if given.get(name, False) not in (False, True):
                raise NeuroCRFError(f"{name} must be True or False, got {given[name]!r}")
        if self.model_filename is not None and not (folder := Path(self.model_filename).parent).is_dir():
            raise NeuroCRFError(f"cannot write {self.model_filename}: there is no folder {folder}")
        choice = Choice(**{name: given[name] for name in Choice._fields if name in given})
        return choice, Search(**{name: kind(given[name]) for name, kind in search.items()})


def _answers(
    model: Model, sequences: Iterable[Any], ask: Callable[[Model, Chains], list[Any]], empty: Callable[[], Any] = list
) -> list[Any]:
    """Return what `ask` says of each sequence, or what `empty` does if it has no items."""
    if not isinstance(sequences, Iterable):
        raise NeuroCRFError(f"X must be a list of sequences, got {sequences!r:.40}")
    answers: list[Any] = []
    for count, batches in model.chains(sequences):
        found = dict(chain.from_iterable(zip(rows, ask(model, chains), strict=True) for rows, chains in batches))
        answers += (found[row] if row in found else empty() for row in range(count))
    return answers


def _as_tags(model: Model, paths: np.ndarray, mask: np.ndarray) -> list[list[str]]:
    tags = np.array(model.labels, object)[paths.clip(0)].tolist()
    return [row[:length] for row, length in zip(tags, mask.sum(1).tolist(), strict=True)]


def _best_tags(model: Model, chains: Chains) -> list[list[str]]:
    return _as_tags(model, chains.argmax(), chains.mask)


def _marginals(model: Model, chains: Chains) -> list[list[dict[str, float]]]:
    rows = zip(chains.marginals(), chains.mask, strict=True)
    return [[dict(zip(model.labels, each, strict=True)) for each in row[mask].tolist()] for row, mask in rows]


def _ranked(model: Model, chains: Chains, n: int) -> list[list[tuple[list[str], float]]]:
    paths, log_probs = chains.topk(n)
    return [
        list(
            zip(
                _as_tags(model, own[legal], np.tile(mask, (legal.sum(), 1))),
                np.exp(scores[legal]).tolist(),
                strict=True,
            )
        )
        for own, scores, legal, mask in zip(paths, log_probs, log_probs > -np.inf, chains.mask, strict=True)
    ]


def _accuracy(model: Model, sequences: Sequence[tuple[Any, Any]], unknown_tag: str | None) -> float:
    predicted = _answers(model, (items for items, _ in sequences), _best_tags)
    for number, (found, (_, tags)) in enumerate(zip(predicted, sequences, strict=True)):
        if len(found) != len(tags):
            raise NeuroCRFError(f"sequence {number} has {len(found)} items but {len(tags)} tags")
    gold = [tag for _, tags in sequences for tag in tags]
    if not (known := sum(tag not in (None, unknown_tag) for tag in gold)):
        raise NeuroCRFError("there are no tags to score against")
    return sum(map(eq, gold, chain.from_iterable(predicted))) / known
