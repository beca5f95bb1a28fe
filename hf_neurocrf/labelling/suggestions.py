"""Choosing the texts that are most worth labelling next: active learning."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import heapify, heappop, heappush, nlargest
from itertools import tee
from typing import Any, NamedTuple

from hf_neurocrf.corpus.leaks import text_key
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import check_positive
from hf_neurocrf.messages import argument
from hf_neurocrf.runtime.entities import Entities, TextTagger, check_iterable

logger = logging.getLogger(__name__)

_SHORTLIST = 50  # texts that are held in memory for each one that is wanted
_OVERHEAD = 5  # what it costs to open a text, in words


@dataclass(frozen=True)
class Suggestion:
    """A text that is worth labelling.

    Attributes:
        index: its place in the pool, from 0.
        text: the text.
        fields: the other fields of its record, such as its id.
        gain: how many of the model's labels in it are expected to be wrong, for each word that must be read.
        entities: the model's entities, as the pipeline gives them.
    """

    index: int
    text: str
    fields: Mapping[str, Any]
    gain: float
    entities: Entities


class _Candidate(NamedTuple):
    number: int
    text: str
    fields: Mapping[str, Any]
    doubts: dict[str, float]  # for each distinct word, the highest probability that its label in any layer is wrong
    cost: int

    def gain(self, covered: Mapping[str, float]) -> float:
        """A word counts only as far as it is more doubtful here than in any text that is chosen already."""
        return sum(max(doubt - covered.get(word, 0), 0) for word, doubt in self.doubts.items()) / self.cost


def suggest(
    tagger: TextTagger,
    pool: Iterable[str | Mapping[str, Any]],
    count: int,
    labelled: Iterable[str | Sentence] = (),
    **text_options: Any,
) -> list[Suggestion]:
    """Choose the texts whose labels would teach a model most for the work, best first.

    Texts are ranked by the model's expected mistakes for each word, so length earns nothing. A doubtful word counts
    once, so that the chosen texts differ. Blank texts, duplicates and labelled texts are left out, and counted in the
    log. Texts that differ only in case and spacing are duplicates.

    Args:
        tagger: a `Tagger`, or a bundle that `runtime.load` opened.
        pool: raw texts, or mappings with a "text" and any other fields. It is read once, and need not fit in memory.
        count: how many to choose. There are fewer if the pool has no more.
        labelled: texts or sentences that have labels already.
        **text_options: `text_unit`, `word_pattern`, `breaks`, `max_tokens` and `batch_size`, as for the pipeline.

    Returns:
        A `Suggestion` for each, with its `index` in the pool, its `text` and the model's `entities`.

    Raises:
        NeuroCRFError: if an item of the pool has no text, or an option is unknown or out of range.

    Examples:
        >>> from hf_neurocrf import Sentence, Tagger, build_model, suggest
        >>> labelled = [Sentence(["Ada", "left"], ["B-PER", "O"])]
        >>> pool = ["Ada left", {"id": 7, "text": "Okafor stayed"}, "Okafor  stayed"]
        >>> [(chosen.text, chosen.fields) for chosen in suggest(Tagger(*build_model(labelled)), pool, 2, labelled)]
        [('Okafor stayed', {'id': 7})]
    """
    check_positive(count, argument("count"))
    if unknown := text_options.keys() - {"text_unit", "word_pattern", "breaks", "max_tokens", "batch_size"}:
        raise NeuroCRFError(f"suggest takes no argument {min(unknown)}")
    for name, texts in [("pool", pool), ("labelled texts", labelled)]:
        if isinstance(texts, str | Mapping):
            raise NeuroCRFError(f"give the {name} as a list, and not as {texts!r:.60}")
        check_iterable(texts)
    candidates = _candidates(tagger, _new_texts(pool, labelled), text_options)
    chosen = list(_choose(nlargest(_SHORTLIST * count, candidates, key=lambda each: each.gain({})), count))
    found = tagger([each.text for each, _ in chosen], **text_options)
    return [Suggestion(*each[:3], gain, entities) for (each, gain), entities in zip(chosen, found, strict=True)]


def _new_texts(pool: Iterable[Any], labelled: Iterable[str | Sentence]) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Yield the index, the text and the other fields of each item that is not to be left out."""
    reasons = {_labelled_key(each): "already labelled" for each in labelled} | {text_key(""): "blank"}
    left_out: Counter[str] = Counter()
    for index, item in enumerate(pool):
        fields = dict(item) if isinstance(item, Mapping) else {"text": item}
        if not isinstance(text := fields.pop("text", None), str):
            raise NeuroCRFError(f"item {index} of the pool must be a text, or a mapping with one, but is {item!r:.60}")
        if (key := text_key(text)) in reasons:
            left_out[reasons[key]] += 1
        else:
            reasons[key] = "duplicates"
            yield index, text, fields
    for reason, number in left_out.items():
        logger.info(f"texts left out as {reason}: {number:,}")


def _labelled_key(labelled: Any) -> bytes:
    if not isinstance(labelled, str | Sentence):
        raise NeuroCRFError(f"what is labelled must be texts or sentences, but has {labelled!r:.60}")
    return text_key(labelled)


def _candidates(tagger: TextTagger, items: Iterator[Any], options: Mapping[str, Any]) -> Iterator[_Candidate]:
    items, to_tag = tee(items)
    tagged = tagger.stream((text for _, text, _ in to_tag), by_word=True, ignore_labels=(), **options)
    for (index, text, fields), words in zip(items, tagged, strict=True):
        doubts = {word["word"].casefold(): 1 - word["score"] for word in sorted(words, key=lambda w: -w["score"])}
        yield _Candidate(index, text, fields, doubts, len(words) // tagger.core.labels.layers + _OVERHEAD)


def _choose(candidates: list[_Candidate], count: int) -> Iterator[tuple[_Candidate, float]]:
    """Take the text of the highest gain, again and again. Gains only fall, so only the best need be worked out anew."""
    covered: dict[str, float] = {}
    queue = [(-each.gain(covered), each) for each in candidates]
    heapify(queue)
    while queue and count:
        _, best = heappop(queue)
        gain = best.gain(covered)
        if queue and gain < -queue[0][0]:
            heappush(queue, (-gain, best))
            continue
        yield best, gain
        covered |= {word: max(doubt, covered.get(word, 0)) for word, doubt in best.doubts.items()}
        count -= 1
