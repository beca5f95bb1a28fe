"""Tagging whole texts: splitting each into passages, and gathering those into a `Prediction`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import exp
from typing import Any, NamedTuple, TypeVar

from hf_neurocrf.data.example import Example
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.runtime.core import Core, Job
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.prediction import Asked, Decoded, Prediction, best_combinations
from hf_neurocrf.runtime.rules.facts import Facts, find_facts
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import Span, parse_tag
from hf_neurocrf.text.splitting import DOCUMENT_WORDS, SplitText, Splitting

Result = TypeVar("Result")


class Document(NamedTuple):
    """A text that is ready to be tagged."""

    split: SplitText
    fixed: Sequence[str | None] | None  # the tag that each unit must have
    in_windows: bool  # whether the splitting's `max_tokens` applies
    part_of: Hashable = None  # for a sentence, the document whose other sentences are its context
    forced: Sequence[Span] | None = None  # if there are rules, the spans of characters that they force
    facts: Sequence[Facts] = ()  # and what they say of each passage

    def prediction(self, passages: Sequence[Decoded], probability: float | None = None) -> Prediction:
        forced_units = [each.forced for each in self.facts] if self.forced else ()
        return Prediction(self.split, passages, probability, self.forced, forced_units)


@dataclass(frozen=True)
class DocumentReader:
    """Splits texts in one way, and decodes their passages in one way."""

    core: Core
    splitting: Splitting
    decoding: Decoding
    batch_size: int | None = None

    def from_text(self, text: str, columns: Mapping[str, Any] | None = None, fixed: Any = None) -> Document:
        """Split a raw text. Any columns and fixed tags have a value for each of its units."""
        return self._document(self.splitting.split(text, self.core.ids.token_ranges), columns, fixed, in_windows=True)

    def from_words(
        self, words: Sequence[str], columns: Mapping[str, Any] | None = None, fixed: Any = None, delimiter: str = " "
    ) -> Document:
        """Take words that are split already. A list of them is tagged as it is, unless it is as long as a document."""
        return self._document(self.splitting.join(words, delimiter), columns, fixed, len(words) > DOCUMENT_WORDS)

    def from_example(self, example: Example) -> Document:
        """Take an example's text, or its words with those of its columns that the model has."""
        if example.text is not None:
            return self.from_text(example.text)._replace(part_of=example.document)
        columns = {name: values for name, values in example.columns.items() if name in self.core.columns}
        return self.from_words(example.words, columns)._replace(part_of=example.document)

    def predict(self, documents: Sequence[Document], asked: Asked) -> list[Prediction]:
        """Decode every passage, and return what was asked about each document."""
        decoded = self._by_document(partial(self.core.decode, asked=asked), documents)
        return [each.prediction(passages) for each, passages in zip(documents, decoded, strict=True)]

    def predict_n_best(self, documents: Sequence[Document], asked: Asked, n: int) -> list[list[Prediction]]:
        """Return each document's `n` best taggings, best first."""
        ranked = self._by_document(partial(self.core.rank_paths, asked=asked, n=n), documents)
        return [
            [each.prediction(passages, exp(log_prob)) for _, log_prob, passages in best_combinations(paths, n)]
            for each, paths in zip(documents, ranked, strict=True)
        ]

    def _document(self, split: SplitText, columns: Mapping[str, Any] | None, fixed: Any, in_windows: bool) -> Document:
        if columns:
            self.core.ids.hand.check_columns({k: [v] for k, v in columns.items()}, [split.words])
            split = replace(split, columns={**split.columns, **columns})
        if fixed is not None:
            is_list = isinstance(fixed, list | tuple) and all(isinstance(tag, str | None) for tag in fixed)
            if not is_list or len(fixed) != len(split.words):
                raise NeuroCRFError(
                    f"give a fixed tag or None for each of the {len(split.words)} words, not {fixed!r:.60}"
                )
            split = replace(split, passages=_rejoined(split.passages, fixed, self.core.labels.data_scheme))
        if rules := self.decoding.rules:
            return Document(split, fixed, in_windows, None, *find_facts(rules, split, fixed))
        return Document(split, fixed, in_windows)

    def _by_document(self, read: Callable[[Job], list[Result]], documents: Sequence[Document]) -> list[list[Result]]:
        """Call one of the core's methods on all the passages, and group its results by document."""
        results: list[list[Result]] = [[]] * len(documents)
        for in_windows in {document.in_windows for document in documents}:
            indices = [index for index, document in enumerate(documents) if document.in_windows == in_windows]
            found = iter(read(self._job([documents[index] for index in indices], in_windows)))
            for index in indices:
                results[index] = list(islice(found, len(documents[index].split.passages)))
        return results

    def _job(self, documents: Sequence[Document], in_windows: bool) -> Job:
        """Return the job of decoding all these documents' passages."""
        passages = [(each, passage) for each in documents for passage in each.split.passages]
        words = [each.split.words[passage] for each, passage in passages]
        columns = fixed = wholes = None
        if any(each.split.columns for each in documents):
            columns = [{name: values[part] for name, values in each.split.columns.items()} for each, part in passages]
        if any(each.fixed is not None for each in documents):
            fixed = [each.fixed and each.fixed[passage] for each, passage in passages]
        if self.splitting.context:
            names = [object() if each.part_of is None else each.part_of for each in documents]
            wholes = [name for name, each in zip(names, documents, strict=True) for _ in each.split.passages]
        max_tokens = self.splitting.max_tokens if in_windows else None
        job = Job(words, columns, self.batch_size, self.decoding, fixed, max_tokens, wholes)
        if not self.decoding.rules:
            return job
        texts = [number for number, each in enumerate(documents) for _ in each.facts]
        has_several = any(len(each.facts) > 1 for each in documents)
        facts = [own for each in documents for own in each.facts]
        return job._replace(facts=facts, texts=texts if has_several else None)


def _rejoined(passages: list[slice], fixed: Sequence[str | None], scheme: Scheme) -> list[slice]:
    """Undo each break across which the fixed tags carry a span: the user knows better."""
    joined = passages[:1]
    for passage in passages[1:]:
        before, after = (parse_tag(fixed[index] or "").prefix for index in (passage.start - 1, passage.start))
        cannot_open = after in ("M", "E", "L") or (after == "I" and scheme.first != "I")
        cannot_close = before in ("B", "I", "M") and scheme.last in ("E", "L")
        if scheme.has_spans and (cannot_open or cannot_close):
            joined[-1] = slice(joined[-1].start, passage.stop)
        else:
            joined.append(passage)
    return joined
