"""`Rules`, in which users say what they know of any text."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, listed
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.rules.terms import TermFinder
from hf_neurocrf.tags.layers import overlapping_groups
from hf_neurocrf.tags.spans import OUTSIDE, Span


class Rules:
    """What a tagger must keep to. The model tags the rest of a text, given these facts.

    Give it as `rules=` to a tagger's call, the pipeline, `Decoding`, `Redactor` or `export_bundle`. Where matches
    overlap, the longest wins, or else the first. Of equal ones a term wins, and then the pattern or the type that was
    given first. `never` wins only over a match that lies within its phrase.

    Args:
        terms: for each type, phrases that are always its spans. The model need not know the type. A phrase matches
            whole words in any letter case, unless it is written in capitals.
        patterns: for each type, one or more regular expressions whose matches are its spans, even inside a word.
        never: phrases that are not spans, and hold none. They match as terms do. A longer span may still hold one.
        once: types of which the model marks at most one span in a text, or none if a term or a pattern does.

    Raises:
        NeuroCRFError: if a pattern is malformed, or a list is not one of strings.

    Examples:
        >>> from hf_neurocrf import Rules, Sentence, Tagger, build_model
        >>> tagger = Tagger(*build_model([Sentence(["Ada", "left"], ["B-PER", "O"])]))
        >>> rules = Rules(patterns={"ID": "[0-9]{4}"}, never=["Ada"])
        >>> [(found["word"], found["rule"]) for found in tagger("Ada no1234", rules=rules)]
        [('1234', True)]
    """

    def __init__(
        self,
        terms: Mapping[str, Iterable[str]] | None = None,
        patterns: Mapping[str, Iterable[str] | str] | None = None,
        never: Iterable[str] = (),
        once: Iterable[str] = (),
    ) -> None:
        self.terms, self.patterns = _by_type(terms, "terms"), _by_type(patterns, "patterns")
        self.never, self.once = _strings(never, argument("never")), _strings(once, argument("once"))
        self._spans = TermFinder(self.terms, self.patterns, first_type_wins=True)
        self._no_spans = TermFinder({OUTSIDE: self.never}, {})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.to_dict().values())

    def __repr__(self) -> str:
        terms = sum(map(len, self.terms.values()))
        return f"<Rules: {terms:,} terms, patterns {self.patterns}, {len(self.never):,} never, once {self.once}>"

    @property
    def types(self) -> list[str]:
        """The types of the terms and the patterns."""
        return self._spans.types

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments that make these rules, as JSON values."""
        return {"terms": self.terms, "patterns": self.patterns, "never": self.never, "once": self.once}

    def check(self, labels: Labels) -> None:
        """Raise unless these rules suit a model's labels."""
        if not labels.scheme.has_spans:
            raise NeuroCRFError("rules are about spans, and this model's tags mark none")
        if unknown := set(self.once).difference(labels.types, self.types):
            raise NeuroCRFError(f"{argument('once')} names {listed(unknown)}, and the model has {listed(labels.types)}")

    def matches(self, text: str, everywhere: bool = False) -> tuple[list[Span], list[Span]]:
        """Return the spans that the terms and patterns find, which may overlap, and the phrases that are no spans.

        With `everywhere`, a term is also found inside or across another, and as a part of a word with hyphens.
        """
        spans, phrases = self._spans.matches(text, everywhere), self._no_spans.find(text)
        if not (spans and phrases):
            return spans, phrases
        beaten: set[Span] = set()
        for group in overlapping_groups([*spans, *phrases]):
            own = [each for each in group if each.type == OUTSIDE]
            for span in (each for each in group if each.type != OUTSIDE):
                rivals = [each for each in own if each.start < span.stop and span.start < each.stop]
                loses = any(each.start <= span.start and span.stop <= each.stop for each in rivals)
                beaten.update([span] if loses else rivals)
        return [span for span in spans if span not in beaten], [each for each in phrases if each not in beaten]


@lru_cache(maxsize=8)
def joined_rules(first: Rules | None, second: Rules | None) -> Rules | None:
    """Return the rules of both, as a call's are added to a bundle's."""
    if first is None or second is None:
        return first or second
    terms, patterns = (
        {kind: [*one.get(kind, ()), *other.get(kind, ())] for kind in one | other}
        for one, other in [(first.terms, second.terms), (first.patterns, second.patterns)]
    )
    return Rules(terms, patterns, [*first.never, *second.never], [*first.once, *second.once])


def _by_type(given: Any, name: str) -> dict[str, list[str]]:
    if not isinstance(given or {}, Mapping):
        raise NeuroCRFError(f"{argument(name)} must map each type to a list")
    for kind in given or ():
        if not (isinstance(kind, str) and kind.strip()) or kind.upper() == OUTSIDE:
            raise NeuroCRFError(f"{kind!r:.40} is no type of span: list what is no span under {argument('never')}")
    return {
        kind: [own] if name == "patterns" and isinstance(own, str) else _strings(own, f"the {name} of {kind!r:.40}")
        for kind, own in (given or {}).items()
    }


def _strings(given: Any, name: str) -> list[str]:
    values: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(value, str) for value in values):
        raise NeuroCRFError(f"{name} must be a list of strings; read a file with read_gazetteer")
    return values
