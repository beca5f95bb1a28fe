"""Sentences from a `datasets` dataset. They stay in its Arrow files, so a corpus need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.columns import Columns
from hf_neurocrf.corpus.roles import corpus_roles, find_columns
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.loading import loading
from hf_neurocrf.tags.label_lists import may_have_position_last, with_position_first
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import UNKNOWN
from hf_neurocrf.tags.statistics import Statistics, describe_tags

_ROWS_PER_READ = 1000


def load_splits(name: str, config: str | None = None) -> Mapping[str, Any]:
    """Load a Hub dataset, a folder of data files, or a folder written by `save_to_disk`, as splits by name."""
    import datasets  # slow to import

    if Path(name).is_file():
        raise NeuroCRFError(f"{name} is a file: give the folder that holds it, with files named after their splits")
    # An empty data file makes `datasets` raise StopIteration.
    with loading(name, "a dataset", datasets.exceptions.DatasetsError, StopIteration):
        if Path(name, "dataset_dict.json").is_file():
            return datasets.load_from_disk(name)
        if Path(name, "state.json").is_file():
            return {"train": datasets.load_from_disk(name)}
        return datasets.load_dataset(name, config)


def rows_as_strings(dataset: Any, names: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Yield a dataset's rows, with the `ClassLabel` ids in the named columns replaced by their names."""
    features = dataset.features or {}  # a streamed dataset may not know them
    classes = {name: _class_names(name, features[name]) for name in names if name in features}
    for row in dataset.with_format(None):
        yield row | {name: _strings(name, row[name], known) for name, known in classes.items()}


def as_sentences(data: Any, scheme: str | None = None) -> Sequence[Sentence]:
    """Return a list of `Sentence`, or a `datasets.Dataset` with the default columns, as a file's reader would.

    Tags such as PER-B become B-PER, unless `scheme` is "plain".
    """
    sentences = DatasetSentences(data) if hasattr(data, "column_names") else data
    sentences = sentences if isinstance(sentences, Sequence) else list(sentences)  # they are read more than once
    if (scheme or "").lower() == "plain" or not (turned := _turned_tags(sentences)):
        return sentences
    if isinstance(sentences, DatasetSentences):
        return sentences._respelt(turned)
    return [replace(each, tags=[turned.get(tag, tag) for tag in each.tags]) for each in sentences]


def describe_corpus(sentences: Sequence[Sentence], scheme: Scheme) -> Statistics:
    """Compute the statistics of a list of sentences, or of a dataset's, which has nothing but tags."""
    listed = () if isinstance(sentences, DatasetSentences) else sentences
    inner = [span for sentence in listed for span in sentence.inner_spans()]
    return describe_tags((sentence.tags for sentence in sentences), scheme, inner)


def _turned_tags(sentences: Iterable[Sentence]) -> dict[str, str]:
    """Return what `with_position_first` makes of all the tags. In most data, the first span ends the search."""
    tags: set[str] = set()
    for sentence in sentences:
        if not all(map(may_have_position_last, sentence.tags)):
            return {}
        tags.update(sentence.tags)
    return with_position_first(tags)


class DatasetSentences(Sequence[Sentence]):
    """Presents a `datasets.Dataset` as a sequence of `Sentence`s, without loading it into memory.

    Each column that is read must hold a list for each sentence, of strings or of `ClassLabel` ids.

    Args:
        dataset: one split of a dataset. It cannot be a streamed one.
        columns: which columns to read. By default the words are in `tokens` or `words`, and the tags in `ner_tags`,
            `tags` or `labels`. Its `unknown_tag` may also be an id that no class has, such as "-1".

    Raises:
        NeuroCRFError: if `dataset` is not one split, or a column is missing or holds something else. A row with a
            missing value or lists of unequal length raises when it is read.

    Examples:
        >>> from datasets import Dataset
        >>> from hf_neurocrf import Columns, DatasetSentences
        >>> dataset = Dataset.from_dict({"tokens": [["Ada", "left"]], "upos": [["PROPN", "VERB"]]})
        >>> sentences = DatasetSentences(dataset, Columns(tag="upos"))
        >>> sentences[0]
        Sentence(words=['Ada', 'left'], tags=['PROPN', 'VERB'], columns={})
    """

    def __init__(self, dataset: Any, columns: Columns | None = None) -> None:
        if isinstance(dataset, Mapping) or not hasattr(dataset, "__len__"):
            raise NeuroCRFError("give one split of a dataset, and not a streamed one")
        self.dataset, self.columns = dataset, columns or Columns()
        if len(self.columns.tags) > 1:
            raise NeuroCRFError("this takes one column of tags: for several, read the dataset's file with read_corpus")
        names = dataset.column_names
        self.column_order = [names[index] for index in find_columns(corpus_roles(self.columns), names, "the dataset")]
        self._classes = [_class_names(name, dataset.features[name]) for name in self.column_order]
        self._table = dataset.select_columns(self.column_order).with_format(None)
        self._spellings: Mapping[str, str] = {}

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        index = range(len(self))[index]  # resolves a negative index, and raises IndexError as a list does
        return self._sentences(self._table[index : index + 1], [index])[0]

    def __iter__(self) -> Iterator[Sentence]:
        for first in range(0, len(self), _ROWS_PER_READ):
            rows = range(first, min(first + _ROWS_PER_READ, len(self)))
            yield from self._sentences(self._table[rows.start : rows.stop], rows)

    def select(self, indices: Sequence[int]) -> "DatasetSentences":
        """Take some of the sentences, without copying them.

        Args:
            indices: the positions of the sentences to take, in the order wanted.

        Returns:
            A view of those sentences, with the same columns.
        """
        return DatasetSentences(self.dataset.select(indices), self.columns)._respelt(self._spellings)

    def _respelt(self, spellings: Mapping[str, str]) -> "DatasetSentences":
        respelt = copy(self)
        respelt._spellings = spellings
        return respelt

    def map(self, function: Callable[[list[Sentence]], Mapping[str, list[Any]]]) -> Any:
        """Apply a function to the sentences in batches, through `datasets.Dataset.map` and its cache.

        Args:
            function: takes a list of sentences, and returns new columns by name, each as a list of rows.

        Returns:
            A `datasets.Dataset` that holds only the new columns.
        """
        return self._table.map(
            lambda batch, rows: function(self._sentences(batch, rows)),
            batched=True,
            with_indices=True,
            remove_columns=self.column_order,
        )

    def _sentences(self, batch: Mapping[str, list[Any]], rows: Sequence[int]) -> list[Sentence]:
        """Convert a batch of columns to sentences. `rows` are their indices in the dataset, for error messages."""
        unknown_marks = [None, self.columns.unknown_tag, *[None] * len(self.columns.extra)]  # only tags have one
        sentences = []
        for row, *cells in zip(rows, *(batch[name] for name in self.column_order), strict=True):
            try:
                words, tags, *extra = map(_strings, self.column_order, cells, self._classes, unknown_marks)
                tags = [self._spellings.get(tag, tag) for tag in tags] if self._spellings else tags
                sentences.append(Sentence(words, tags, dict(zip(self.columns.extra, extra, strict=True))))
            except NeuroCRFError as error:
                raise NeuroCRFError(f"row {row} of the dataset: {error}") from error
        return sentences


def _class_names(name: str, feature: Any) -> list[str] | None:
    """Return a column's class names, or None if it holds lists of strings. Raise if it holds anything else."""
    item = getattr(feature, "feature", None)
    if not (hasattr(item, "names") or "string" in getattr(item, "dtype", "")):
        raise NeuroCRFError(f"the column {name} must hold lists of strings or of ClassLabel ids, but it is {feature}")
    return getattr(item, "names", None)


def _strings(name: str, values: list[Any] | None, classes: list[str] | None, unknown: str | None = None) -> list[str]:
    """Convert one row of a column to strings, with the empty string where the value is `unknown`.

    `unknown` may be a string, a class's name, or an id that no class has, such as "-1".
    """
    if values is not None and classes:
        by_id = dict(enumerate(classes))
        values = [by_id.get(value, unknown if str(value) == unknown else None) for value in values]
    if values is None or None in values:
        raise NeuroCRFError(f"a value of {name} is missing")
    return values if unknown is None else [UNKNOWN if value == unknown else value for value in values]
