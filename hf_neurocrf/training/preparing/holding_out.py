"""Setting some training data aside for validation. The split is the same for every seed, so runs can be compared."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import ceil

from hf_neurocrf.corpus.arrow import DatasetSentences
from hf_neurocrf.corpus.leaks import text_key
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.runtime.groups import blocks_of_neighbours
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import parse_tag
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.training.preparing.passages import as_rows, split_off_end
from hf_neurocrf.training.preparing.splitter_choice import annotated_texts

Sentences = Sequence[Sentence]

_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 500
_ENOUGH_DOCUMENTS = 10


def hold_out_of_documents(sentences: Sentences, count: int | None, scheme: Scheme) -> tuple[Sentences, Sentences]:
    """Hold whole documents out if there are enough of them, and otherwise parts of each."""
    if len(sentences) >= _ENOUGH_DOCUMENTS or count == 0:
        return hold_out(sentences, count)
    texts = annotated_texts(sentences)
    if len(texts) == len(sentences) and count is None:
        starts, ends = _starts_and_ends(sentences)
        return (starts, ends) if ends else hold_out(sentences)
    return hold_out(sentences if texts else as_rows(sentences, Splitting(), None, scheme), count)


def hold_out(sentences: Sentences, count: int | None = None) -> tuple[Sentences, Sentences]:
    """Split sentences into a training part, and a validation part of about `count`: by default a tenth.

    All the copies of a text go to one side, and every type keeps an example in training. Neighbours in a document are
    held out together, so that a model with context is validated with it.
    """
    if count is None:
        count = min(ceil(_VALIDATION_SHARE * len(sentences)), _MAX_VALIDATION)
    if not 0 <= count < len(sentences):
        raise NeuroCRFError(
            f"cannot hold {count:,} of {len(sentences):,} sentences out for validation: training needs at least one"
        )
    if count == 0:
        return sentences, []
    copies: dict[bytes, list[int]] = defaultdict(list)
    types_left: Counter[str | None] = Counter()
    for index, sentence in enumerate(sentences):
        copies[text_key(sentence)].append(index)
        types_left.update(_types(sentence))
    by_first_copy = {indices[0]: indices for indices in copies.values()}
    count = max(count, min(map(len, copies.values())))
    held: set[int] = set()
    for first in _shuffled(sentences, count):
        indices = by_first_copy.get(first)
        if indices and len(held) + len(indices) <= count:
            types = Counter(chain.from_iterable(_types(sentences[index]) for index in indices))
            if all(types_left[name] > taken for name, taken in types.items()):
                held.update(indices)
                types_left -= types
        if len(held) == count:
            break
    rest = [index for index in range(len(sentences)) if index not in held]
    return select(sentences, rest), select(sentences, sorted(held)) if held else []


def select(sentences: Sentences, indices: list[int]) -> Sentences:
    """Return the sentences at these indices. Those of a dataset stay on disk."""
    return sentences.select(indices) if isinstance(sentences, DatasetSentences) else [sentences[i] for i in indices]


def _shuffled(sentences: Sentences, count: int) -> Iterator[int]:
    """Yield every index once, in a random order that keeps a few neighbours together."""
    generator = random.Random(0)
    documents = [] if isinstance(sentences, DatasetSentences) else [sentence.document for sentence in sentences]
    if any(document is not None for document in documents):
        blocks = blocks_of_neighbours(documents, count)
        generator.shuffle(blocks)
        yield from chain.from_iterable(blocks)
        return
    yield from (drawn := generator.sample(range(len(sentences)), count))  # which are usually enough
    others = sorted(set(range(len(sentences))) - set(drawn))
    yield from generator.sample(others, len(others))


def _starts_and_ends(documents: Sentences) -> tuple[list[Sentence], list[Sentence]]:
    """Cut the end off each document, unless training would then lack one of its types, or hold that same text."""
    parts = [split_off_end(text, _VALIDATION_SHARE) for text in annotated_texts(documents)]
    trained_types = set().union(*(_types(start) for start, _ in parts))
    trained_texts = {text_key(start) for start, _ in parts}
    starts, ends = [], []
    for whole, (start, end) in zip(documents, parts, strict=True):
        if end and set(_types(end)) <= trained_types and text_key(end) not in trained_texts:
            starts.append(replace(start, notes=whole.notes))
            ends.append(end)
        else:
            starts.append(whole)
    return starts, ends


def _types(sentence: Sentence) -> Iterable[str | None]:
    """Return a sentence's distinct types of span, or its plain tags. None stands for O."""
    return {parse_tag(tag).type for tag in set(sentence.tags) if tag}
