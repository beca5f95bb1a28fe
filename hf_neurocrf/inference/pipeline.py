"""`pipeline("token-classification")` for our models. Importing this registers it; other models keep the stock class."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import accumulate, islice
from typing import Any, NamedTuple

from transformers import TokenClassificationPipeline
from transformers.pipelines import PIPELINE_REGISTRY
from transformers.pipelines.token_classification import AggregationStrategy

from hf_neurocrf.corpus.arrow import rows_as_strings
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models import NeuroCRFConfig
from hf_neurocrf.tags.spans import OUTSIDE, type_name

Entities = list[dict[str, Any]]

_ITEMS_PER_GROUP = 256  # read ahead, so that they can be batched by length


class _Item(NamedTuple):
    text: str
    ranges: list[tuple[int, int]]  # of its words
    columns: Mapping[str, Sequence[str]]


class _SizedResults(Iterator[Entities]):
    """So that a progress bar knows how many there will be."""

    def __init__(self, results: Iterator[Entities], count: int) -> None:
        self._results, self._count = results, count

    def __next__(self) -> Entities:
        return next(self._results)

    def __len__(self) -> int:
        return self._count


class NeuroCRFPipeline(TokenClassificationPipeline):
    """The stock arguments and output keys, decoded by the chain.

    An input is a text, a list of words (with `is_split_into_words=True`), or a mapping with `text`, or with `tokens`
    or `words` and any columns such as `pos`. A list of inputs gives a list, and any other iterable an iterator.
    """

    def __init__(self, model: Any, tokenizer: Any, **kwargs: Any) -> None:
        super().__init__(model=model, tokenizer=tokenizer, **kwargs)
        self.tagger = Tagger(model, tokenizer)
        # A column goes by the model's name for it, or by the one it had in the training dataset.
        trained = (model.config.data_columns or {}).get("extra", {})
        self._column_names = {key: name for name, key in trained.items() if isinstance(key, str)}
        self._column_names |= {name: name for name in self.tagger.tokenizer.column_names}

    def check_model_type(self, supported_models: Any) -> None:
        """The stock check knows only the classes that ship with Transformers."""
        if not isinstance(self.model.config, NeuroCRFConfig):
            raise NeuroCRFError(f"{type(self.model).__name__} is not a NeuroCRF model")

    def _sanitize_parameters(self, **kwargs: Any) -> Any:  # type: ignore[override]
        """`stride`, `offset_mapping` and `num_workers` are accepted, and have nothing to do here."""
        known = ("aggregation_strategy", "ignore_labels", "is_split_into_words", "delimiter")
        if unknown := kwargs.keys() - {*known, "stride", "offset_mapping", "num_workers", "local_files_only"}:
            raise NeuroCRFError(f"the pipeline takes no argument {min(unknown)}")
        options = {name: kwargs[name] for name in known if kwargs.get(name) is not None}
        if "aggregation_strategy" in options:
            options["aggregation_strategy"] = AggregationStrategy(options["aggregation_strategy"].lower())
        return {}, {}, options

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:  # type: ignore[override]
        options = self._postprocess_params | self._sanitize_parameters(**kwargs)[2]
        options["batch_size"] = batch_size or self._batch_size
        if isinstance(inputs, str | Mapping):
            return next(self._stream([inputs], **options))
        if not isinstance(inputs, list | tuple):
            rows = rows_as_strings(inputs, self._column_names) if hasattr(inputs, "with_format") else inputs
            results = self._stream(rows, **options)
            return _SizedResults(results, len(inputs)) if isinstance(inputs, Sized) else results
        one_sentence = options.get("is_split_into_words") and inputs and isinstance(inputs[0], str)
        return list(self._stream([inputs] if one_sentence else inputs, **options))

    def _stream(
        self,
        inputs: Iterable[Any],
        batch_size: int | None,
        aggregation_strategy: AggregationStrategy = AggregationStrategy.NONE,
        ignore_labels: Sequence[str] = (OUTSIDE,),
        is_split_into_words: bool = False,
        delimiter: str = " ",
    ) -> Iterator[Entities]:
        items = (self._item(given, is_split_into_words, delimiter) for given in inputs)
        # A word has one label, so the stock strategies, which differ in how they merge its pieces, all agree.
        find = self._words if aggregation_strategy == AggregationStrategy.NONE else self._spans
        while group := list(islice(items, max(_ITEMS_PER_GROUP, batch_size or 0))):
            sentences = [[item.text[start:end] for start, end in item.ranges] for item in group]
            results = find(sentences, [item.columns for item in group], batch_size, ignore_labels)
            for item, found in zip(group, results, strict=True):
                yield [entity | _place(item, first, stop) for first, stop, entity in found]

    def _words(self, sentences: Any, columns: Any, batch_size: int | None, ignored: Sequence[str]) -> Iterator[Any]:
        for words in self.tagger.scored_words(sentences, columns, batch_size):
            yield [
                (n, n + 1, {"entity": label, "score": score, "index": token})
                for n, (label, score, token) in enumerate(words)
                if label not in ignored
            ]

    def _spans(self, sentences: Any, columns: Any, batch_size: int | None, ignored: Sequence[str]) -> Iterator[Any]:
        for spans in self.tagger.scored_spans(sentences, columns, batch_size, outside=OUTSIDE not in ignored):
            yield [
                (span.start, span.stop, {"entity_group": type_name(span.type), "score": score})
                for span, score in spans
                if type_name(span.type) not in ignored
            ]

    def _item(self, given: Any, is_split: bool, delimiter: str) -> _Item:
        columns = {}
        if isinstance(given, Mapping):
            key = next((key for key in ("tokens", "words", "text") if key in given), None)
            if key is None:
                raise NeuroCRFError(f"an input needs text, tokens or words, but has {', '.join(map(str, given))}")
            columns = {name: given[column] for column, name in self._column_names.items() if column in given}
            given, is_split = given[key], key != "text"
        if isinstance(given, str) and not is_split:
            return _Item(given, self.tagger.tokenizer.word_ranges(given), columns)
        if not (is_split and isinstance(given, list | tuple) and all(isinstance(word, str) for word in given)):
            raise NeuroCRFError(f"expected a text, or a list of words with is_split_into_words=True; got {given!r:.60}")
        starts = accumulate((len(word) + len(delimiter) for word in given), initial=0)
        ranges = [(start, start + len(word)) for word, start in zip(given, starts, strict=False)]
        return _Item(delimiter.join(given), ranges, columns)


def _place(item: _Item, first: int, stop: int) -> dict[str, Any]:
    start, end = item.ranges[first][0], item.ranges[stop - 1][1]
    return {"word": item.text[start:end], "start": start, "end": end}


def _register() -> None:
    """Transformers picks a pipeline class by task alone, so the task's entry gets a class that picks by model."""
    entry = PIPELINE_REGISTRY.supported_tasks["token-classification"]
    previous = entry["impl"] if isinstance(entry["impl"], type) else TokenClassificationPipeline  # or its name

    class ByModel(previous):  # type: ignore[misc, valid-type]
        def __new__(cls, model: Any, **kwargs: Any) -> Any:
            return (NeuroCRFPipeline if isinstance(model.config, NeuroCRFConfig) else previous)(model=model, **kwargs)

    entry["impl"] = ByModel


_register()
