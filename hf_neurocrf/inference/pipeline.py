"""`pipeline("token-classification")` for our models. Importing this registers it; other models keep the stock class."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

from transformers import TokenClassificationPipeline
from transformers.pipelines import PIPELINE_REGISTRY
from transformers.pipelines.token_classification import AggregationStrategy

from hf_neurocrf.corpus.arrow import rows_as_strings
from hf_neurocrf.encoders.base import WordModel
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.privacy import PrivateByDefault
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.runtime.entities import OPTIONS, UNIT_OPTIONS, Entities, check_iterable

_STOCK_STAGES = ("preprocess", "_forward", "postprocess", "aggregate", "aggregate_words", "group_entities")


class _SizedResults(Iterator[Entities]):
    """An iterator of results that has a length, so that a progress bar knows how many there will be."""

    def __init__(self, results: Iterator[Entities], count: int) -> None:
        self._results, self._count = results, count

    def __next__(self) -> Entities:
        return next(self._results)

    def __len__(self) -> int:
        return self._count


class NeuroCRFPipeline(PrivateByDefault, TokenClassificationPipeline):
    """The pipeline that `pipeline("token-classification")` gives our models: the stock one, decoded by the chain.

    It has the stock arguments and output keys. A text of any length is split into passages as the model's `Splitting`
    says, and each `score` is an exact posterior probability.

    Args:
        model: a `NeuroCRFForTokenClassification`.
        tokenizer: the model's tokenizer.
        **kwargs: the stock pipeline's arguments, such as `device`, and defaults for any argument of a call. Without a
            `device`, a transformer moves to any GPU, and a small encoder stays where it is.

    Examples:
        >>> from transformers import pipeline
        >>> from hf_neurocrf import read_corpus, train
        >>> _ = train(read_corpus("examples/data/train.conll"), "runs/tagger")
        >>> tagger = pipeline("token-classification", model="runs/tagger", aggregation_strategy="simple")
        >>> [(found["entity_group"], found["word"]) for found in tagger("It rained in Port Arden.")]
        [('LOC', 'Port Arden')]
    """

    def __init__(self, model: Any, tokenizer: Any, **kwargs: Any) -> None:
        for stage in _STOCK_STAGES:
            if getattr(type(self), stage) is not getattr(TokenClassificationPipeline, stage):
                raise NeuroCRFError(
                    f"{type(self).__name__}.{stage} would never run, since the chain decodes whole batches: "
                    "override __call__, and change what it takes or returns"
                )
        is_placed = kwargs.get("device") is not None or hasattr(model, "hf_device_map")
        if not is_placed and isinstance(getattr(model, "encoder", None), WordModel):
            kwargs["device"] = model.device  # the stock class would move it to any GPU, away from its fast paths
        super().__init__(model=model, tokenizer=tokenizer, **kwargs)
        self.tagger = Tagger(model, tokenizer)

    @property
    def holds_training_words(self) -> bool:
        """Whether its tokenizer holds training words or a gazetteer, so that a push is private by default."""
        return self.tagger.tokenizer.holds_training_words

    def check_model_type(self, supported_models: Any) -> None:
        """Raise unless the model is a NeuroCRF. The stock check knows only Transformers' own classes."""
        if not isinstance(self.model.config, NeuroCRFConfig):
            raise NeuroCRFError(f"{type(self.model).__name__} is not a NeuroCRF model")

    def _sanitize_parameters(self, **kwargs: Any) -> Any:  # type: ignore[override]
        """Check the arguments. `stride`, `offset_mapping` and `num_workers` are accepted, and have no effect here."""
        known = ("aggregation_strategy", *OPTIONS)
        if unknown := kwargs.keys() - {*known, "stride", "offset_mapping", "num_workers", "local_files_only"}:
            raise NeuroCRFError(f"the pipeline takes no argument {min(unknown)}")
        options = {name: kwargs[name] for name in known if kwargs.get(name) is not None}
        if "aggregation_strategy" in options:
            options["aggregation_strategy"] = AggregationStrategy(options["aggregation_strategy"].lower())
        return {}, {}, options

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:  # type: ignore[override]
        """Find the entities in one input or in many.

        Args:
            inputs: a text; a list of words, with `is_split_into_words=True`; or a mapping with `text`, or with
                `tokens` or `words`, and any columns such as `pos`, and `fixed_tags`. Or a list or iterable of these.
            batch_size: passages in a batch. By default batches are sized by their number of tokens.
            **kwargs: `aggregation_strategy="simple"` for spans rather than words; `ignore_labels`; `delimiter`; the
                fields of `Decoding`; `n_best`, for that many paths, each with its `score` and `entities`; and
                `text_unit`, `word_pattern`, `breaks` and `max_tokens`, which overrule the model's `Splitting`.

        Returns:
            For one input, a list of dicts with `entity_group` (or for words, `entity` and `index`), `score`, `word`,
            `start` and `end`. A list of inputs gives a list of those lists, and any other iterable an iterator.
        """
        options = self._sanitize_parameters(**kwargs)[2]
        overruled = UNIT_OPTIONS if options.keys() & UNIT_OPTIONS else ()  # either way to name a unit overrules both
        options = {name: value for name, value in self._postprocess_params.items() if name not in overruled} | options
        options["batch_size"] = batch_size or self._batch_size
        # A word has one label, so the stock strategies, which differ in how they merge its pieces, all agree.
        options["by_word"] = options.pop("aggregation_strategy", AggregationStrategy.NONE) == AggregationStrategy.NONE
        if isinstance(inputs, str | Mapping):
            return next(self.tagger.stream([inputs], **options))
        check_iterable(inputs)
        if not isinstance(inputs, list | tuple):
            rows = rows_as_strings(inputs, self.tagger.column_names) if hasattr(inputs, "with_format") else inputs
            results = self.tagger.stream(rows, **options)
            return _SizedResults(results, len(inputs)) if isinstance(inputs, Sized) else results
        one_sentence = options.get("is_split_into_words") and inputs and isinstance(inputs[0], str)
        return list(self.tagger.stream([inputs] if one_sentence else inputs, **options))


def _register() -> None:
    """Make `pipeline` choose our class for our models. It chooses by task alone, so we wrap the task's class."""
    entry = PIPELINE_REGISTRY.supported_tasks["token-classification"]
    previous = entry["impl"] if isinstance(entry["impl"], type) else TokenClassificationPipeline  # it may be a name

    class ByModel(previous):  # type: ignore[misc, valid-type]
        def __new__(cls, model: Any, **kwargs: Any) -> Any:
            return (NeuroCRFPipeline if isinstance(model.config, NeuroCRFConfig) else previous)(model=model, **kwargs)

    entry["impl"] = ByModel


_register()
