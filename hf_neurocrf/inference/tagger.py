"""Tags for split words, and scored entities for raw text."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict

import torch
from transformers import AutoConfig, AutoTokenizer

from hf_neurocrf.chain import ChainCRF
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError, loading
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models import NeuroCRFConfig, NeuroCRFForTokenClassification, NeuroCRFTokenizer
from hf_neurocrf.models.tokenization import Words
from hf_neurocrf.tags.schemes import get_scheme, scheme_of_held_out
from hf_neurocrf.tags.scoring import Scores, score_tags
from hf_neurocrf.tags.spans import joins, parse_tag, type_name

_WORDS_PER_BATCH = 2048  # padding included


class Entity(TypedDict):
    entity_group: str
    word: str  # text[start:end]
    start: int
    end: int
    score: float  # the posterior probability of exactly this span


class Tagger:
    """A model and its tokenizer. Input of any length is tagged whole, in batches of like length."""

    def __init__(self, model: NeuroCRFForTokenClassification, tokenizer: Any) -> None:
        self.model = model.eval()
        self.tokenizer = tokenizer if isinstance(tokenizer, NeuroCRFTokenizer) else NeuroCRFTokenizer.wrap(tokenizer)
        self._labels, self._scheme = model.config.labels, model.config.tag_scheme
        self._data_scheme = get_scheme(model.config.data_scheme) if model.config.data_scheme else self._scheme
        tags = list(map(parse_tag, self._labels))
        types = [tag.type for tag in tags] if self._scheme.has_spans else self._labels
        self._kinds = {name: kind for kind, name in enumerate(dict.fromkeys(types))}
        self._label_kinds = torch.tensor([self._kinds[name] for name in types])
        self._joins = torch.tensor([[self._scheme.has_spans and joins(a, b) for b in tags] for a in tags])

    @classmethod
    def from_pretrained(cls, name_or_dir: str | Path, device: str | torch.device = "cpu") -> Self:
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without the device
            raise NeuroCRFError(f"cannot use the device {device}: {error}") from error
        with loading(name_or_dir):
            if not isinstance(AutoConfig.from_pretrained(name_or_dir, trust_remote_code=False), NeuroCRFConfig):
                raise NeuroCRFError(f"{name_or_dir} is not a NeuroCRF model: train one on it, with --encoder")
            model: Any = NeuroCRFForTokenClassification.from_pretrained(name_or_dir)
            return cls(model.to(device), AutoTokenizer.from_pretrained(name_or_dir, trust_remote_code=False))

    def tag(self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]] | None = None) -> list[list[str]]:
        """A tag for each word, in the training data's scheme. `columns` has, say, `{"pos": [...]}` for each one."""
        tags = self._model_tags(sentences, columns)
        return tags if self._data_scheme == self._scheme else list(map(self._data_scheme.rewrite, tags))

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        """The spans in each text; for plain tags, every word."""
        if isinstance(texts, str):
            raise NeuroCRFError("give a list of texts, even for one")
        ranges = [self.tokenizer.word_ranges(text) for text in texts]
        sentences = [[text[start:end] for start, end in found] for text, found in zip(texts, ranges, strict=True)]
        entities: list[list[Entity]] = [[] for _ in texts]
        for indices, chain in self._chains(sentences, None):
            spans = [(row, span) for row, tags in enumerate(self._decode(chain)) for span in self._scheme.read(tags)]
            segments = torch.tensor([(row, *span[:2], self._kinds[span.type]) for row, span in spans]).reshape(-1, 4)
            scores = chain.segment_probabilities(segments, self._label_kinds, self._joins).tolist()
            for (row, span), score in zip(spans, scores, strict=True):
                index = indices[row]
                start, end = ranges[index][span.start][0], ranges[index][span.stop - 1][1]
                word = texts[index][start:end]
                entities[index].append(
                    Entity(entity_group=type_name(span.type), word=word, start=start, end=end, score=score)
                )
        return entities

    def evaluate(
        self, sentences: Sequence[Sentence], scheme: str | None = None, strict: bool = False
    ) -> tuple[Scores, list[list[str]]]:
        """The scores, and the predicted tags in the sentences' own scheme."""
        gold = [sentence.tags for sentence in sentences]
        gold_scheme = scheme_of_held_out(gold, self._data_scheme, scheme)
        predicted = self._model_tags([s.words for s in sentences], [s.columns for s in sentences])
        if gold_scheme != self._scheme:
            predicted = [gold_scheme.write(self._scheme.read(tags, strict), len(tags)) for tags in predicted]
        return score_tags(gold, predicted, gold_scheme, strict), predicted

    def _model_tags(self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]] | None) -> list[list[str]]:
        if any(isinstance(words, str) for words in sentences):
            raise NeuroCRFError("give a list of sentences, each a list of words; for raw text, use entities()")
        if columns is not None and len(columns) != len(sentences):
            raise NeuroCRFError(f"there are {len(sentences)} sentences but columns for {len(columns)}")
        tags: list[list[str]] = [[] for _ in sentences]
        for indices, chain in self._chains(sentences, columns):
            for index, path in zip(indices, self._decode(chain), strict=True):
                tags[index] = path
        return tags

    def _decode(self, chain: ChainCRF) -> list[list[str]]:
        return [[self._labels[tag] for tag in path if tag >= 0] for path in chain.argmax().tolist()]

    @torch.inference_mode()
    def _chains(
        self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]] | None
    ) -> Iterator[tuple[list[int], ChainCRF]]:
        """Each batch's chain, with the indices of its sentences. Those without words are in none."""
        order = sorted((i for i, words in enumerate(sentences) if words), key=lambda i: -len(sentences[i]))
        if order and len(sentences[order[0]]) > MAX_WORDS:
            raise NeuroCRFError(f"a text has more than {MAX_WORDS:,} words: split it into sentences or paragraphs")
        first = 0
        while first < len(order):
            indices = order[first : first + max(1, _WORDS_PER_BATCH // len(sentences[order[first]]))]
            given = [columns[i] for i in indices] if columns else []
            batch = self.tokenizer.encode_words(
                [sentences[i] for i in indices], given, padding=True, return_tensors="pt"
            )
            yield indices, self.model.distribution(**batch.to(self.model.device))
            first += len(indices)
