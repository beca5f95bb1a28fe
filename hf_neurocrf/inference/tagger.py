"""Tags, spans and their posteriors, for sentences of split words."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from transformers import AutoConfig, AutoTokenizer

from hf_neurocrf.chain import ChainCRF
from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError, loading
from hf_neurocrf.hub.push import TOKENIZER_FILES
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models import NeuroCRFConfig, NeuroCRFForTokenClassification, NeuroCRFTokenizer
from hf_neurocrf.models.tokenization import Words
from hf_neurocrf.tags.schemes import get_scheme, scheme_of_held_out
from hf_neurocrf.tags.scoring import Scores, score_tags
from hf_neurocrf.tags.spans import OUTSIDE, Span, joins, parse_tag

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
SentenceColumns = Sequence[Mapping[str, Words]] | None

_WORDS_PER_BATCH = 2048  # padding included
_PAIR_SCORES_PER_BATCH = 2**26


class Tagger:
    """A model and its tokenizer. Input of any length is tagged whole, in batches of like length."""

    def __init__(self, model: NeuroCRFForTokenClassification, tokenizer: Any) -> None:
        self.model = model.eval()
        self.tokenizer = tokenizer if isinstance(tokenizer, NeuroCRFTokenizer) else NeuroCRFTokenizer.wrap(tokenizer)
        self._labels, self._scheme = model.config.labels, model.config.tag_scheme
        self._data_scheme = get_scheme(model.config.data_scheme) if model.config.data_scheme else self._scheme
        pairs = int(model.classifier.legal_pairs.sum()) if model.config.head == "full-rank" else 1
        self._batch_words = min(_WORDS_PER_BATCH, _PAIR_SCORES_PER_BATCH // pairs)
        tags = list(map(parse_tag, self._labels))
        has_spans = self._scheme.has_spans
        types = [OUTSIDE if tag.type is None else tag.type for tag in tags] if has_spans else self._labels
        self._kinds = {name: kind for kind, name in enumerate(dict.fromkeys(types))}
        self._label_kinds = torch.tensor([self._kinds[name] for name in types])
        self._joins = torch.tensor(
            [[has_spans and (joins(a, b) or a.type is b.type is None) for b in tags] for a in tags]
        )

    @classmethod
    def from_pretrained(
        cls, name_or_dir: str | Path, device: str | torch.device = "cpu", revision: str | None = None
    ) -> Self:
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without the device
            raise NeuroCRFError(f"cannot use the device {device}: {error}") from error
        if Path(name_or_dir).is_file():
            raise NeuroCRFError(f"{name_or_dir} is a file: give the model's folder")
        with loading(name_or_dir):
            source: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
            if not isinstance(AutoConfig.from_pretrained(name_or_dir, **source), NeuroCRFConfig):
                raise NeuroCRFError(f"{name_or_dir} is not a NeuroCRF model: train one on it, or upgrade it")
            if Path(name_or_dir).is_dir() and not all(Path(name_or_dir, name).exists() for name in TOKENIZER_FILES):
                raise NeuroCRFError(f"{name_or_dir} holds no whole tokenizer: save one beside the model")
            model: Any = NeuroCRFForTokenClassification.from_pretrained(name_or_dir, **source)
            return cls(model.to(device), AutoTokenizer.from_pretrained(name_or_dir, **source))

    def tag(self, sentences: Sequence[Words], columns: SentenceColumns = None) -> list[list[str]]:
        """A tag for each word, in the training data's scheme. `columns` has, say, `{"pos": [...]}` for each one."""
        tags = self._each(self._decode, sentences, columns)
        return tags if self._data_scheme == self._scheme else list(map(self._data_scheme.rewrite, tags))

    def scored_words(
        self, sentences: Sequence[Words], columns: SentenceColumns = None, batch_size: int | None = None
    ) -> list[list[tuple[str, float, int]]]:
        """Each word's label on the Viterbi path, that label's posterior, and the index of the word's first token."""

        def read(chain: ChainCRF) -> Iterator[list[tuple[str, float, int]]]:
            path = chain.argmax()
            scores = chain.marginals().gather(2, path.clamp(min=0)[..., None])[..., 0]
            for row in zip(path.tolist(), scores.tolist(), strict=True):
                yield [
                    (self._labels[tag], score, t) for t, (tag, score) in enumerate(zip(*row, strict=True)) if tag >= 0
                ]

        return self._each(read, sentences, columns, batch_size)

    def scored_spans(
        self,
        sentences: Sequence[Words],
        columns: SentenceColumns = None,
        batch_size: int | None = None,
        outside: bool = False,
    ) -> list[list[tuple[Span, float]]]:
        """The Viterbi path's spans, each with the total probability of the paths that hold exactly it.

        With plain tags every word is a span. If `outside`, each run of O is one too.
        """

        def read(chain: ChainCRF) -> Iterator[list[tuple[Span, float]]]:
            found = [self._spans(tags, outside) for tags in self._decode(chain)]
            segments = [(row, *span[:2], self._kinds[span.type]) for row, spans in enumerate(found) for span in spans]
            scores = chain.segment_probabilities(torch.tensor(segments).reshape(-1, 4), self._label_kinds, self._joins)
            remaining = iter(scores.tolist())
            return ([(span, next(remaining)) for span in spans] for spans in found)

        return self._each(read, sentences, columns, batch_size)

    def evaluate(
        self, sentences: Sequence[Sentence], scheme: str | None = None, strict: bool = False
    ) -> tuple[Scores, list[list[str]]]:
        """The scores, and the predicted tags in the sentences' own scheme."""
        sentences = list(as_sentences(sentences))
        gold = [sentence.tags for sentence in sentences]
        gold_scheme = scheme_of_held_out(gold, self._data_scheme, scheme)
        names = self.tokenizer.column_names
        columns = [{name: s.columns[name] for name in names if name in s.columns} for s in sentences]
        if missing := [name for name in names if not any(name in given for given in columns)]:
            logger.warning(f"scoring without the {missing[0]} column, which the model was trained with")
        predicted = self._each(self._decode, [s.words for s in sentences], columns)
        if gold_scheme != self._scheme:
            predicted = [gold_scheme.write(self._scheme.read(tags, strict), len(tags)) for tags in predicted]
        return score_tags(gold, predicted, gold_scheme, strict), predicted

    def _spans(self, tags: list[str], outside: bool) -> list[Span]:
        spans = self._scheme.read(tags)
        if not outside:
            return spans
        gaps = zip([0, *(span.stop for span in spans)], [*(span.start for span in spans), len(tags)], strict=True)
        return sorted([*spans, *(Span(start, stop, OUTSIDE) for start, stop in gaps if start < stop)])

    def _decode(self, chain: ChainCRF) -> list[list[str]]:
        return [[self._labels[tag] for tag in path if tag >= 0] for path in chain.argmax().tolist()]

    @torch.inference_mode()
    def _each(
        self,
        read: Callable[[ChainCRF], Iterable[list[Item]]],
        sentences: Sequence[Words],
        columns: SentenceColumns,
        batch_size: int | None = None,
    ) -> list[list[Item]]:
        """What `read` finds in each sentence's chain, in order. A sentence without words gives an empty list."""
        if any(isinstance(words, str) for words in sentences):
            raise NeuroCRFError("give a list of sentences, each a list of words; for raw text, use the pipeline")
        if columns is not None and len(columns) != len(sentences):
            raise NeuroCRFError(f"there are {len(sentences)} sentences but columns for {len(columns)}")
        if unknown := {name for given in columns or () for name in given} - set(self.tokenizer.column_names):
            raise NeuroCRFError(f"this model takes no column {min(unknown)!r}")
        order = sorted((i for i, words in enumerate(sentences) if words), key=lambda i: -len(sentences[i]))
        if order and len(sentences[order[0]]) > MAX_WORDS:
            raise NeuroCRFError(f"a text has more than {MAX_WORDS:,} words: split it into sentences or paragraphs")
        results: list[list[Item]] = [[] for _ in sentences]
        first = 0
        while first < len(order):
            indices = order[first : first + max(1, batch_size or self._batch_words // len(sentences[order[first]]))]
            given = [columns[i] for i in indices] if columns else []
            batch = self.tokenizer.encode_words(
                [sentences[i] for i in indices], given, padding=True, return_tensors="pt"
            )
            for index, found in zip(indices, read(self.model.distribution(**batch.to(self.model.device))), strict=True):
                results[index] = found
            first += len(indices)
        return results
