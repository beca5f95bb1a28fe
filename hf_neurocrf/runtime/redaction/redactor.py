"""`Redactor`, which replaces whatever may be in a span by a mask."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, hiding_text
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.entities import TextTagger, check_iterable, checked_text
from hf_neurocrf.runtime.groups import read_ahead
from hf_neurocrf.runtime.redaction.risks import Risks, find_risks
from hf_neurocrf.runtime.rules.rule_set import Rules
from hf_neurocrf.tags.spans import Span, type_name
from hf_neurocrf.text.features.gazetteers import folded

MASKS = ("type", "block", "number")
_RUN = re.compile(b"\1+")
_TEXT_OPTIONS = {"batch_size", "text_unit", "word_pattern", "breaks", "max_tokens"}


class Redacted(NamedTuple):
    """A text with its masks.

    Attributes:
        text: the masked text.
        redacted: for each mask, the `start` and `end` of what it hides in the original text, and its `entity_group`.
        masks: the same, by where each mask stands in the masked text.
    """

    text: str
    redacted: list[dict[str, Any]]
    masks: list[dict[str, Any]]


class Redactor:
    """Masks every stretch of a text whose probability of being in a span reaches a threshold.

    It also masks the rules' spans, and the other mentions of a masked name in the same text. No error that it raises
    quotes a text. `choose_threshold` finds the threshold for a miss rate.

    Args:
        tagger: a `Tagger`, or a bundle that `runtime.load` opened.
        threshold: the least probability that is masked, above 0 and up to 1.
        mask: "type" writes [PER]; "block" writes █ for each character; and "number" writes [PER_1], with the same
            number for the same name within a text.
        rules: spans that are always masked, and phrases that are not, beside any rules of the tagger's own.
        **text_options: `text_unit`, `word_pattern`, `breaks`, `max_tokens` and `batch_size`, as for the pipeline.

    Attributes:
        types: the types that the model or the rules can mark.

    Raises:
        NeuroCRFError: if an argument is unknown or out of range, or the model's tags mark no spans.

    Examples:
        >>> from hf_neurocrf import Redactor, Rules, Tagger, read_corpus, train
        >>> run = train(read_corpus("examples/data/train.conll"), "runs/tagger")
        >>> redactor = Redactor(Tagger(run.model, run.tokenizer), 0.5, rules=Rules(patterns={"YEAR": "[0-9]{4}"}))
        >>> redactor("It rained in Port Arden in 1987.").text
        'It rained in [LOC] in [YEAR].'
    """

    def __init__(
        self, tagger: TextTagger, threshold: float, mask: str = "type", rules: Rules | None = None, **text_options: Any
    ) -> None:
        check_masking(threshold, mask)
        if unknown := text_options.keys() - _TEXT_OPTIONS:
            raise NeuroCRFError(f"redaction takes no argument {min(unknown)}")
        if not tagger.core.labels.types or not tagger.core.labels.scheme.has_spans:
            raise NeuroCRFError("redaction masks spans, and this model's tags mark none")
        self.threshold, self.mask, self._types = threshold, mask, tagger.core.labels.types
        reader = tagger.reader({**text_options, "rules": rules})
        self._rules = reader.decoding.rules
        self.types = {*self._types, *(self._rules.types if self._rules else ())}
        # A forced span could make its neighbours less likely. So rules only add to what the model alone would mask.
        once = [kind for kind in (self._rules.once if self._rules else ()) if kind in self._types]
        self._reader = replace(reader, decoding=Decoding(rules=Rules(once=once) if once else None))

    def __call__(self, texts: str | Iterable[str]) -> Any:
        """Mask one text, and return its `Redacted`, or mask many, and return a list of those."""
        return self([texts])[0] if isinstance(texts, str) else list(map(self._masked, self.risks(texts)))

    def risks(self, texts: Iterable[str]) -> Iterator[Risks]:
        """Yield each text's probabilities, character by character, which do not depend on the threshold."""
        with hiding_text():
            check_iterable(texts)
        for group in read_ahead(map(_checked, [texts] if isinstance(texts, Mapping) else texts), len):
            with hiding_text():
                found = find_risks(self._reader, self._rules, group)
            yield from found

    def _masked(self, found: Risks) -> Redacted:
        text, parts, redacted, masks = found.text, list[str](), [], []
        placeholders: dict[str, str] = {}
        counts: Counter[str] = Counter()
        done = length = 0
        for (start, end, kind), name in self._stretches(found):
            kind = type_name(kind)
            mask = "█" * (end - start) if self.mask == "block" else f"[{kind}]"
            if self.mask == "number":
                if (key := folded(name)) not in placeholders:
                    counts[kind] += 1
                    placeholders[key] = f"[{kind}_{counts[kind]}]"
                mask = placeholders[key]
            parts += text[done:start], mask
            done, length = end, length + start - done + len(mask)
            redacted.append({"start": start, "end": end, "entity_group": kind})
            masks.append({"start": length - len(mask), "end": length, "entity_group": kind})
        return Redacted("".join([*parts, text[done:]]), redacted, masks)

    def _stretches(self, found: Risks) -> Iterator[tuple[Span, str]]:
        """Yield what is masked, each part with the name in it. A run of masked characters is cut before each name."""
        text, names = found.text, found.names
        for first, last in map(re.Match.span, _RUN.finditer((found.risks >= self.threshold).tobytes())):
            own: Sequence[Span] = names[
                bisect_right(names, first, key=attrgetter("stop")) : bisect_left(names, last, key=attrgetter("start"))
            ]
            own = own or [Span(first, last, self._types[found.kinds[first]])]
            for (start, end), name in zip(pairwise([first, *(each.start for each in own[1:]), last]), own, strict=True):
                start = end - len(text[start:end].lstrip())
                if (end := start + len(text[start:end].rstrip())) > start:
                    yield Span(start, end, name.type), text[name.start : name.stop]


def check_masking(threshold: Any, mask: Any) -> None:
    """Raise unless these are a threshold and a mask that `Redactor` takes."""
    if not (isinstance(threshold, Real) and 0 < float(threshold) <= 1):
        raise NeuroCRFError(f"{argument('threshold')} must be a probability above 0 and up to 1, got {threshold!r:.40}")
    if mask not in MASKS:
        raise NeuroCRFError(f"{argument('mask')} must be one of {', '.join(MASKS)}; got {mask!r:.40}")


def _checked(text: Any) -> str:
    if not isinstance(text, str):
        raise NeuroCRFError(f"redaction takes texts, and got a {type(text).__name__}")
    with hiding_text():
        return checked_text(text)
