"""Each character's risk: how probable it is that it belongs to a span.

Nothing here depends on a threshold, so a lower one masks all that a higher one does. The promise of a miss rate rests
on that.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from hf_neurocrf.runtime.documents import DocumentReader
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.prediction import Asked, Decoded, Prediction
from hf_neurocrf.runtime.redaction.mentions import find_mentions, is_name_like
from hf_neurocrf.runtime.rules.rule_set import Rules
from hf_neurocrf.tags.layers import overlapping_groups
from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.spans import OUTSIDE, Span, parse_tag
from hf_neurocrf.text.cleaning import HIDING, clean

_LEAST_RISK = 1e-3  # of a word whose other mentions are looked for
_MARKUP = re.compile(r"""<!--|-->|</?[\w:.-]*+|(?<=\s)[\w:.-]++\s*+=(?=\s*+["'])|&#?\w++;|\\\w|[>"']""")
_CONTENT = re.compile(r"[^\W_]{2}")


class Risks(NamedTuple):
    """What a tagger and its rules say of one text."""

    text: str
    risks: np.ndarray  # for each character
    kinds: np.ndarray  # the index of each character's likeliest type
    names: list[Span]  # the best path's spans, the rules', and other mentions of those. They do not overlap.
    words: list[Span]  # the units that look like a name or an id, and are at some risk


def find_risks(reader: DocumentReader, rules: Rules | None, texts: Sequence[str]) -> list[Risks]:
    """Return the risks in each text, by the model, the rules and the other mentions of each name."""
    predictions = _predict(reader, texts)
    found = _by_model(reader, predictions)
    # What cleaning hides from the model, such as an attribute or a comment, would still reach the output.
    hidden = {index: text for index, each in enumerate(predictions) if (text := _hidden_text(each, reader))}
    if hidden:
        cleanings = [name for name in reader.splitting.cleanings if name not in HIDING]
        plain = replace(reader, splitting=replace(reader.splitting, cleanings=cleanings))
        for index, other in zip(hidden, _by_model(plain, _predict(plain, list(hidden.values()))), strict=True):
            found[index] = _with_hidden(found[index], other)
    return [_with_rules_and_mentions(each, rules) for each in found]


def _predict(reader: DocumentReader, texts: Sequence[str]) -> list[Prediction]:
    asked = Asked(tags=reader.core.labels.scheme, marginals=True)
    return reader.predict([reader.from_text(text) for text in texts], asked)


def _by_unit(labels: Labels, passages: Sequence[Decoded]) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's probability that some layer has it in a span, and the index of its likeliest type."""
    types = labels.types
    of_type = np.array([[parse_tag(tag).type == kind for kind in types] for tag in labels.tags], np.float32)
    risks, by_type = np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
    for layer in zip(*(decoded.layers or [decoded] for decoded in passages), strict=True):
        own = np.concatenate([decoded.marginals for decoded in layer]) @ of_type
        risks, by_type = risks + (1 - risks) * own.sum(1).clip(max=1), by_type + own
    return risks, by_type.argmax(1)


def _by_model(reader: DocumentReader, predictions: Sequence[Prediction]) -> list[Risks]:
    """Spread the units' risks over the characters of all the texts at once. A gap in a passage takes the lower one."""
    labels, passages = reader.core.labels, [decoded for each in predictions for decoded in each.passages]
    types, (by_unit, likeliest) = labels.types, _by_unit(labels, passages)
    texts = [each.split.text for each in predictions]
    firsts, counts = np.cumsum([0, *map(len, texts)]), [len(each.split.ranges) for each in predictions]
    flat = chain.from_iterable(chain.from_iterable(each.split.ranges for each in predictions))
    edges = np.fromiter(flat, np.int64) + firsts[:-1].repeat(counts).repeat(2)
    lengths = np.diff(np.maximum.accumulate(edges), prepend=0, append=firsts[-1])  # of a gap, a unit, a gap and so on
    risks, kinds = np.zeros(len(lengths), np.float32), np.zeros(len(lengths), np.int16)
    if passages:
        risks[1::2] = by_unit
        kinds[1::2] = kinds[2::2] = likeliest
        risks[2:-1:2] = np.minimum(by_unit[:-1], by_unit[1:])
        risks[2 * np.cumsum([len(decoded.tags) for decoded in passages])] = 0
    risky = np.column_stack([edges.reshape(-1, 2), kinds[1::2]])[risks[1::2] >= _LEAST_RISK]
    risky_by_text, risky = pairwise(risky[:, 0].searchsorted(firsts).tolist()), risky.tolist()
    risks, kinds, found = risks.repeat(lengths), kinds.repeat(lengths), []
    for each, (first, stop), own in zip(predictions, pairwise(firsts.tolist()), risky_by_text, strict=True):
        text, names = each.split.text, without_overlaps(each.spans_in_tags(labels.scheme))
        units = ((start - first, end - first, kind) for start, end, kind in risky[slice(*own)])
        words = [Span(start, end, types[kind]) for start, end, kind in units if is_name_like(text[start:end])]
        found.append(Risks(text, risks[first:stop], kinds[first:stop], names, words))
    return found


def _hidden_text(prediction: Prediction, reader: DocumentReader) -> str | None:
    """Return a text of the same length, with nothing but the values and comments that lie between the units."""
    text = prediction.split.text
    if not clean(text, set(HIDING).intersection(reader.splitting.cleanings)):
        return None
    parts, done = [], 0
    for start, stop in [*prediction.split.ranges, (len(text), len(text))]:
        parts += [_MARKUP.sub(lambda found: "\n" * len(found[0]), text[done:start]), "\n" * (stop - max(start, done))]
        done = stop
    return hidden if _CONTENT.search(hidden := "".join(parts)) else None


def _with_hidden(seen: Risks, hidden: Risks) -> Risks:
    kinds, names = np.where(hidden.risks > seen.risks, hidden.kinds, seen.kinds), seen.names + hidden.names
    return Risks(
        seen.text, np.maximum(seen.risks, hidden.risks), kinds, without_overlaps(names), seen.words + hidden.words
    )


def _with_rules_and_mentions(found: Risks, rules: Rules | None) -> Risks:
    """Give the rules' spans a risk of 1, each mention of a name the highest that it has, and what is no span none."""
    text, risks, _, names, words = found
    forced, never = rules.matches(text, everywhere=True) if rules else ([], [])
    cleared = [each for group in overlapping_groups([*never, *names] if never else ()) for each in _cleared(group)]
    for start, stop, _ in cleared:
        risks[start:stop] = 0
    for start, stop, _ in forced:
        risks[start:stop] = 1
    mentions = find_mentions(text, risks, [*forced, *names], words) if names or forced or words else []
    for (start, stop, _), risk in mentions:
        np.maximum(risks[start:stop], risk, out=risks[start:stop])
    for start, stop, _ in cleared:
        risks[start:stop] = 0
    return found._replace(names=without_overlaps([*forced, *names, *(span for span, _ in mentions)]))


def _cleared(group: Sequence[Span]) -> list[Span]:
    """Return the phrases that are no spans, among spans that overlap, but for those that a longer name runs past."""
    names = [span for span in group if span.type != OUTSIDE]
    return [
        phrase
        for phrase in group
        if phrase.type == OUTSIDE
        if not any(start < edge < stop for start, stop, _ in names for edge in phrase[:2])
    ]
