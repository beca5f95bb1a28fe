"""Tagging Arrow batches, for Spark and `datasets`."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from hf_neurocrf.bulk.arrow_types import added_fields, pa
from hf_neurocrf.bulk.settings import TRIAL_TEXT, Settings
from hf_neurocrf.bulk.text_column import ENTITIES, check_unused, find_text_column
from hf_neurocrf.bulk.texts import as_text, tag_each
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.runtime.entities import TEXT_OPTIONS
from hf_neurocrf.runtime.groups import read_ahead

_MODELS_KEPT = 4  # in each process
_OPENING = threading.Lock()
_importing_process = os.getpid()


class ArrowTagger:
    """A picklable function that adds a column of entities to Arrow batches, for Spark and for `datasets`.

    Give it to `DataFrame.mapInArrow`, with `tagger.schema(frame.schema)`, or call
    `dataset.with_format("arrow").map(tagger, batched=True)`. It holds only its arguments. Each process loads the model
    when it gets its first batch, and keeps it.

    Args:
        model: a model's folder or Hub id, or a bundle's folder. Every worker must be able to open it.
        text_column: the column of texts. By default it is `text`, or else `content` or `body`, or else `data`, or else
            `document` or `sentence`.
        entities_column: the name of the column to add. With `n_best`, a column `n_best` is added too.
        on_error: at a text that cannot be tagged, "stop" raises, and "skip" logs it and gives its row null entities.
            A broken model, or a column that does not hold strings, raises under both.
        device: where to run the model.
        revision: the model's branch, tag or commit on the Hub.
        **options: as for the pipeline: `batch_size`, `n_best`, `ignore_labels`, the fields of `Decoding`, and
            `text_unit`, `word_pattern`, `breaks` and `max_tokens`.

    Raises:
        NeuroCRFError: for an unknown option.

    Examples:
        >>> import pyarrow
        >>> from hf_neurocrf import ArrowTagger, read_corpus, train
        >>> _ = train(read_corpus("examples/data/train.conll"), "runs/tagger")
        >>> table = pyarrow.table({"id": [1, 2], "text": ["It rained in Port Arden.", None]})
        >>> tagged = ArrowTagger("runs/tagger")(table)
        >>> [[entity["word"] for entity in entities] for entities in tagged["entities"].to_pylist()]
        [['Port Arden'], []]
    """

    def __init__(
        self,
        model: str | Path,
        text_column: str | None = None,
        *,
        entities_column: str = ENTITIES,
        on_error: str = "stop",
        device: str = "cpu",
        revision: str | None = None,
        **options: Any,
    ) -> None:
        if unknown := options.keys() - TEXT_OPTIONS:
            raise NeuroCRFError(f"ArrowTagger takes no argument {min(unknown)}: give any of {', '.join(TEXT_OPTIONS)}")
        Problems(on_error)  # checks the value
        folder = Path(model)
        is_local = folder.is_dir()
        name = str(folder.absolute() if is_local else model)  # an executor has a working folder of its own
        self._settings = Settings(name, device, revision, dict(sorted(options.items())), entities_column)
        self._text_column, self._on_error, self._entity_keys = text_column, on_error, self._settings.entity_keys
        # A model that is saved again is then loaded again, and gives `datasets` a new fingerprint.
        self._version = _version(folder) if is_local else ""

    def __call__(self, batches: Any) -> Any:
        """Add the entities to each row. A null text has none.

        Args:
            batches: a pyarrow `RecordBatch` or `Table`, or an iterable of these.

        Returns:
            The same kind of thing, with the same rows in the same order. An iterable gives an iterator.

        Raises:
            NeuroCRFError: if the model cannot be loaded, the text's column is missing, the entities' column exists
                already, or a text cannot be tagged.
        """
        if isinstance(batches, pa.RecordBatch | pa.Table):
            return self._tag_batch(batches)
        if isinstance(batches, str | Mapping) or hasattr(batches, "columns") or not isinstance(batches, Iterable):
            raise _not_a_batch(batches)
        return map(self._tag_batch, batches)

    def schema(self, schema: Any) -> Any:
        """Return the schema of the output, given that of the input as a pyarrow `Schema` or Spark's `StructType`.

        Raises:
            NeuroCRFError: if the text's column is missing, or the entities' column exists already.
        """
        self._find_texts(schema.names)
        added = added_fields(self._settings.added_names, self._entity_keys)
        if isinstance(schema, pa.Schema):
            return pa.schema([*schema, *added], schema.metadata)
        from pyspark.sql.pandas.types import from_arrow_schema

        return type(schema)([*schema, *from_arrow_schema(pa.schema(added))])

    def _find_texts(self, names: list[str]) -> str:
        check_unused(self._settings.added_names, names, "the batch")
        return find_text_column(names, self._text_column, "the batch")

    def _tag_batch(self, batch: Any) -> Any:
        if not isinstance(batch, pa.RecordBatch | pa.Table):
            raise _not_a_batch(batch)
        added = self._entities(batch[self._find_texts(batch.schema.names)].to_pylist())
        return type(batch).from_arrays([*batch.columns, *added.columns], schema=self.schema(batch.schema))

    def _entities(self, values: list[Any]) -> pa.RecordBatch:
        schema = pa.schema(added_fields(self._settings.added_names, self._entity_keys))
        parts = [pa.record_batch(self._settings.added_columns(found), schema) for found in self._results(values)]
        return pa.concat_batches(parts or [pa.RecordBatch.from_pylist([], schema)])

    def _results(self, values: list[Any]) -> Iterator[list[Any]]:
        """Yield the results a group at a time, since as Python objects they take many times the memory of Arrow's."""
        settings, problems, done = self._settings, Problems(self._on_error), 0
        with _OPENING:
            tagger = _opened(settings.model, settings.device, settings.revision, self._version, os.getpid())
        tag = partial(tagger, **settings.options)
        tag([TRIAL_TEXT])
        problems.has_good_rows = True  # a batch is only part of the data, and may hold nothing but bad texts
        at_least = settings.options.get("batch_size") or 0
        for texts in read_ahead(map(as_text, values), lambda text: len(str(text)), at_least):
            for text in texts:
                if isinstance(text, NeuroCRFError):  # an Arrow column has one type, so every row has this fault
                    raise text
            found = tag_each(tag, texts)
            for index, result in enumerate(found):
                if isinstance(result, NeuroCRFError):
                    problems.bad_row(f"row {done + index + 1} of the batch: {result}")
                    found[index] = None
            problems.check()
            done += len(found)
            yield found
        problems.report()


@lru_cache(_MODELS_KEPT)
def _opened(model: str, device: str, revision: str | None, _version: str, process: int) -> Any:
    # A forked process has none of its parent's threads, and torch's OpenMP would wait for them for ever.
    if process != _importing_process and (torch := sys.modules.get("torch")):
        torch.set_num_threads(1)
    return Settings(model, device, revision).open()


def _version(folder: Path) -> str:
    files = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
    return repr(sorted((name, found.st_size, found.st_mtime_ns) for name, found in files.items()))


def _not_a_batch(given: Any) -> NeuroCRFError:
    advice = (
        ': map over dataset.with_format("arrow")' if isinstance(given, Mapping) or hasattr(given, "columns") else ""
    )
    return NeuroCRFError(f"expected a pyarrow RecordBatch or Table, and got the {type(given).__name__}{advice}")
