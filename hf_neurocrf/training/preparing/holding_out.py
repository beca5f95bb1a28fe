"""Setting some training data aside for validation. The split is the same for every seed, so runs can be compared."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress
from math import ceil
from operator import not_

from hf_neurocrf.corpus.annotated_texts import sentence_from_text
from hf_neurocrf.corpus.leaks import text_key
from hf_neurocrf.data.example import Example
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_SPAN_LAYERS
from hf_neurocrf.messages import argument
from hf_neurocrf.runtime.groups import blocks_of_neighbours
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.text.breaks import find_breaks
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.training.preparing.examples import OnDisk, select
from hf_neurocrf.training.preparing.passages import as_example, as_passages

Examples = Sequence[Example]

_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 500
_ENOUGH_DOCUMENTS = 10


def hold_out_of_complete(examples: Examples, count: int | None, scheme: Scheme) -> tuple[Examples, Examples]:
    """Hold out only examples that are complete for some type. Scores on any others would favour marking too much."""
    if isinstance(examples, OnDisk):
        return hold_out_of_documents(examples, count, scheme)
    is_complete = [each.known.has_complete_type for each in examples]
    complete = list(compress(examples, is_complete))
    if len(complete) < len(examples) and len(complete) < 2:
        if count:
            raise NeuroCRFError(f"partial labels cannot validate: leave {argument('validation_size')} out")
        return examples, []
    training, held = hold_out_of_documents(complete, count, scheme)
    return [*training, *compress(examples, map(not_, is_complete))], held


def hold_out_of_documents(examples: Examples, count: int | None, scheme: Scheme) -> tuple[Examples, Examples]:
    """Hold whole documents out if there are enough of them, and otherwise parts of each."""
    if len(examples) >= _ENOUGH_DOCUMENTS or count == 0:
        return hold_out(examples, count)
    if all(example.text is not None for example in examples) and count is None:
        starts, ends = _starts_and_ends(examples, scheme)
        return (starts, ends) if ends else hold_out(examples)
    if any(example.text is not None for example in examples) or not any(each.is_document for each in examples):
        return hold_out(examples, count)
    whole = [replace(example, layers=MAX_SPAN_LAYERS) if example.origin.source else example for example in examples]
    return hold_out([as_example(row, scheme) for row in as_passages(whole, Splitting(), None)], count)


def hold_out(examples: Examples, count: int | None = None) -> tuple[Examples, Examples]:
    """Split examples into a training part, and a validation part of about `count`: by default a tenth.

    All the copies of a text go to one side, and every type keeps an example in training. Neighbours in a document are
    held out together, so that a model with context is validated with it.
    """
    if count is None:
        count = min(ceil(_VALIDATION_SHARE * len(examples)), _MAX_VALIDATION)
    if not 0 <= count < len(examples):
        raise NeuroCRFError(
            f"cannot hold {count:,} of {len(examples):,} sentences out for validation: training needs at least one"
        )
    if count == 0:
        return examples, []
    copies: dict[bytes, list[int]] = defaultdict(list)
    types_left: Counter[str] = Counter()
    for index, example in enumerate(examples):
        copies[text_key(example.origin)].append(index)
        types_left.update(_types(example))
    by_first_copy = {indices[0]: indices for indices in copies.values()}
    count = min(max(count, min(map(len, copies.values()))), len(examples) - 1)
    held: set[int] = set()
    for first in _shuffled(examples, count):
        indices = by_first_copy.get(first)
        if indices and len(held) + len(indices) <= count:
            types = Counter(chain.from_iterable(_types(examples[index]) for index in indices))
            if all(types_left[name] > taken for name, taken in types.items()):
                held.update(indices)
                types_left -= types
        if len(held) == count:
            break
    rest = [index for index in range(len(examples)) if index not in held]
    return select(examples, rest), select(examples, sorted(held))


def _shuffled(examples: Examples, count: int) -> Iterator[int]:
    """Yield every index once, in a random order that keeps a few neighbours together."""
    generator = random.Random(0)
    documents = [] if isinstance(examples, OnDisk) else [example.document for example in examples]
    if any(document is not None for document in documents):
        blocks = blocks_of_neighbours(documents, count)
        generator.shuffle(blocks)
        yield from chain.from_iterable(blocks)
        return
    yield from (drawn := generator.sample(range(len(examples)), count))  # which are usually enough
    others = sorted(set(range(len(examples))) - set(drawn))
    yield from generator.sample(others, len(others))


def _starts_and_ends(documents: Examples, scheme: Scheme) -> tuple[list[Example], list[Example]]:
    """Cut the end off each text, unless training would then lack one of its types, or hold that same text."""
    parts = [_split_off_end(document, scheme) for document in documents]
    trained_types = set().union(*(_types(start) for start, _ in parts))
    trained_texts = {text_key(start.origin) for start, _ in parts}
    starts, ends = [], []
    for whole, (start, end) in zip(documents, parts, strict=True):
        if end.text and _types(end) <= trained_types and text_key(end.origin) not in trained_texts:
            starts.append(start)
            ends.append(end)
        else:
            starts.append(whole)
    return starts, ends


def _split_off_end(example: Example, scheme: Scheme) -> tuple[Example, Example]:
    """Part a text at the break that leaves nearest to the validation's share after it. The end may be empty."""
    text, ids = example.text or "", example.origin.source.ids if example.origin.source else None
    breaks, first = find_breaks(text, Splitting().breaks).values(), len(text) - len(text.lstrip())
    inside = {offset for start, stop, _ in example.spans for offset in range(start + 1, stop)}
    free = {offset for offsets in breaks for offset in offsets if offset > first} - inside
    cut = min(sorted(free), key=lambda offset: abs(offset - (1 - _VALIDATION_SHARE) * len(text)), default=len(text))
    earlier = [span for span in example.spans if span.start < cut]
    later = [(start - cut, stop - cut, kind) for start, stop, kind in example.spans if start >= cut]
    parts = sentence_from_text(text[:cut], earlier, ids), sentence_from_text(text[cut:], later, ids)
    start, end = (replace(part, marked=example.known.marked) for part in parts)
    return Example.of(start, scheme, example.lesson), Example.of(end, scheme)


def _types(example: Example) -> set[str]:
    return {span.type for span in example.spans}
