"""Texts in, entities out. The pipeline and bundles both give their results through this."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import quoted, unless_hidden
from hf_neurocrf.runtime.core import Core
from hf_neurocrf.runtime.decoding import VITERBI, Decoding
from hf_neurocrf.runtime.documents import Document, DocumentReader
from hf_neurocrf.runtime.groups import read_ahead
from hf_neurocrf.runtime.prediction import Asked, Prediction, ScoredLabel
from hf_neurocrf.runtime.rules.rule_set import joined_rules
from hf_neurocrf.runtime.split_words import SplitWordsTagger, is_iterable
from hf_neurocrf.tags.spans import OUTSIDE, type_name

Entities = list[dict[str, Any]]

UNIT_OPTIONS = ("text_unit", "word_pattern")
_SPLITTING = (*UNIT_OPTIONS, "breaks", "max_tokens")  # the arguments of `Splitting.overruled`
_DECODING = tuple(field.name for field in fields(Decoding))
TEXT_OPTIONS = ("batch_size", "n_best", "ignore_labels", *_DECODING, *_SPLITTING)
OPTIONS = (*TEXT_OPTIONS, "is_split_into_words", "delimiter")

_FIXED = "fixed_tags"
_SURROGATE = re.compile("[\ud800-\udfff]")


class TextTagger(SplitWordsTagger):
    """Finds the entities in raw texts of any length, and tags split words. Several threads may share one.

    `load` returns one for a bundle, and `Tagger` is one over a torch model, so both have the same methods.

    Args:
        core: what tags the texts' words.
        data_columns: how the training data was read, as the fields of `Columns`. An input's column may go by the
            model's name for it, or by the name that it had there.
        data_digests: a digest of each file that the model was trained or validated on.
    """

    def __init__(
        self, core: Core, data_columns: Mapping[str, Any] | None = None, data_digests: Iterable[str] = ()
    ) -> None:
        super().__init__(core)
        self.data_digests = list(data_digests)
        self.data_columns = dict(data_columns or {})
        other_names = {key: name for name, key in self.data_columns.get("extra", {}).items() if isinstance(key, str)}
        self.column_names = other_names | {name: name for name in core.columns}

    def __call__(self, texts: Any, **options: Any) -> Any:
        """Find the entities in one text or in many.

        Args:
            texts: a text, or an iterable of texts. A mapping with `text`, `tokens` or `words` may stand for a text,
                and may hold columns such as `pos`, and `fixed_tags`.
            **options: as the pipeline takes them: `batch_size`, `n_best`, `ignore_labels`, the fields of `Decoding`,
                and `text_unit`, `word_pattern`, `breaks` and `max_tokens`.

        Returns:
            For one text, a list of dicts with `entity_group`, `score`, `word`, `start` and `end`. They are
            ordered by their starts, the longer first. With rules, `rule` says whether one made the entity. For many
            texts, a list of those lists.

        Raises:
            NeuroCRFError: if a text is not a string or is past a limit, or an option is unknown or out of range.
        """
        if isinstance(texts, str | Mapping):
            return next(self.stream([texts], **options))
        return list(self.stream(texts, **options))

    def stream(self, texts: Iterable[Any], by_word: bool = False, **options: Any) -> Iterator[Entities]:
        """Yield each text's entities, reading only so far ahead that memory stays flat.

        Args:
            texts, **options: as a call takes them.
            by_word: whether to give each word's label and its probability, rather than spans. A model with several
                layers of spans gives a word's label in each, with the number of the `layer`, from 1.
        """
        ignored = (OUTSIDE,) if options.get("ignore_labels") is None else options["ignore_labels"]
        asked = Asked(labels=True) if by_word else Asked(spans=True, outside=OUTSIDE not in ignored)
        threshold, is_ranked = options.get("threshold") or 0, options.get("n_best") is not None
        describe = partial(self._words, ignored, threshold) if by_word else partial(_entities, ignored)
        for taggings in self._taggings(texts, asked, options):
            if is_ranked:
                yield [{"score": each.probability, "entities": describe(each)} for each in taggings]
            else:
                yield describe(taggings[0])

    def word_tags(self, texts: Iterable[Any], **options: Any) -> list[tuple[list[str], list[list[str]]]]:
        """Return each text's words, and their tags in the training data's scheme: a list for each of the best paths.

        Args:
            texts, **options: as a call takes them. Without `n_best`, there is one path.
        """
        scheme, results = self.core.labels.data_scheme, []
        for taggings in self._taggings(texts, Asked(tags=scheme), options):
            self._warn_of_inner_spans(decoded for each in taggings for decoded in each.passages)
            split = taggings[0].split
            words = [" ".join(split.text[start:end].split()) for start, end in split.ranges]
            results.append((words, [each.tags(scheme) for each in taggings]))
        return results

    def reader(self, options: Mapping[str, Any]) -> DocumentReader:
        """Check the options of a call, and return what splits and decodes texts by them."""
        if unknown := options.keys() - OPTIONS:
            raise NeuroCRFError(f"a tagger takes no argument {min(unknown)}")
        if self.rules is None and all(value is None for value in options.values()):  # which spares a short text checks
            return DocumentReader(self.core, self.core.splitting, VITERBI)
        decoding = Decoding(**{name: options[name] for name in _DECODING if options.get(name) is not None})
        decoding = replace(decoding, rules=joined_rules(self.rules, decoding.rules)) if self.rules else decoding
        decoding.check(self.core.labels, options.get("n_best"), options.get("batch_size"))
        splitting = self.core.splitting.overruled(*map(options.get, _SPLITTING))
        return DocumentReader(self.core, splitting, decoding, options.get("batch_size"))

    def _taggings(self, texts: Iterable[Any], asked: Asked, options: Mapping[str, Any]) -> Iterator[list[Prediction]]:
        """Yield each text's `n_best` taggings, or without that option its one."""
        reader, n_best = self.reader(options), options.get("n_best")
        if isinstance(texts, str | Mapping):
            texts = [texts]
        check_iterable(texts)
        is_split, delimiter = bool(options.get("is_split_into_words")), options.get("delimiter", " ")
        documents = (self._document(reader, given, is_split, delimiter) for given in texts)
        for group in read_ahead(documents, lambda document: len(document.split.text), reader.batch_size or 0):
            if n_best is None:
                yield from ([prediction] for prediction in reader.predict(group, asked))
            else:
                yield from reader.predict_n_best(group, asked, n_best)

    def _document(self, reader: DocumentReader, given: Any, is_split: bool, delimiter: str) -> Document:
        columns, fixed = {}, None
        if not isinstance(given, str) and isinstance(given, Mapping):
            key = next((key for key in ("tokens", "words", "text") if key in given), None)
            if key is None:
                raise NeuroCRFError(f"an input needs text, tokens or words, but has {', '.join(map(str, given))}")
            self._refuse_misspelt_keys(given)
            columns = {name: given[column] for column, name in self.column_names.items() if column in given}
            given, is_split, fixed = given[key], key != "text", given.get(_FIXED)
            fixed = list(fixed) if _is_series(fixed) else fixed
        if isinstance(given, str) and not is_split:
            return reader.from_text(checked_text(given), columns, fixed)
        if not (is_split and isinstance(given, list | tuple) and all(isinstance(word, str) for word in given)):
            raise NeuroCRFError(f"expected a text, or a list of words with is_split_into_words=True; got {given!r:.60}")
        checked_text(" ".join(given))
        return reader.from_words(given, columns, fixed, delimiter)

    def _refuse_misspelt_keys(self, record: Mapping[Any, Any]) -> None:
        """A record may have fields of its own, such as an id, but no list that was surely meant for the tagger."""
        for key, value in record.items():
            meant = _is_series(value) and _likely_meaning(str(key), *self.column_names)
            if meant and meant not in record:
                raise NeuroCRFError(f"an input has the key {key!r:.60}, which would be ignored: name it {meant!r}")

    def _words(self, ignored: Sequence[str], threshold: float, prediction: Prediction) -> Entities:
        split, words = prediction.split, [word for decoded in prediction.passages for word in decoded.labels]
        tokens = [token for *_, token in words]
        if len(prediction.passages) > 1:  # `index` counts the tokens of the whole text, and not of a passage
            starts = self.core.ids.encode([split.words], [split.columns]).starts
            tokens = list(range(len(words))) if starts is None else starts.nonzero()[0].tolist()

        by_rule = prediction.by_units(prediction.forced_units) if prediction.forced else ()
        forced = {split.ranges[unit][0] for first, stop, _ in by_rule for unit in range(first, stop)}

        def described(labels: Iterable[ScoredLabel], is_first_layer: bool = True) -> Entities:
            found = [
                {"entity": label, "score": score, "index": token, "word": split.text[a:b], "start": a, "end": b}
                for (label, score, _), token, (a, b) in zip(labels, tokens, split.ranges, strict=True)
                if label not in ignored and score >= threshold
            ]
            if prediction.forced is None:
                return found
            return [word | {"rule": is_first_layer and word["start"] in forced} for word in found]

        if not (layers := list(zip(*(decoded.layers for decoded in prediction.passages), strict=False))):
            return described(words)
        by_layer = (
            described((word for each in layer for word in each.labels), not n) for n, layer in enumerate(layers)
        )
        found = (word | {"layer": number} for number, own in enumerate(by_layer, 1) for word in own)
        return sorted(found, key=itemgetter("start"))


def _is_series(value: Any) -> bool:
    """Tell whether a value holds several in a row, as a list, an array or a generator does."""
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0
    )


@lru_cache(maxsize=1024)
def _likely_meaning(key: str, *columns: str) -> str | None:
    """Return the key that this one is, or looks like a slip for: `fixed_tags`, or one of the model's columns."""
    plain = re.sub(r"[\W_]", "", key.casefold())
    if key in columns:
        return key
    if plain in ("fixed", "fixedlabel", "fixedlabels") or get_close_matches(plain, ["fixedtags"], cutoff=0.8):
        return _FIXED
    return next((name for name in columns if plain == re.sub(r"[\W_]", "", name.casefold())), None)


def check_iterable(texts: Any) -> None:
    """Raise unless iterating over `texts` could give texts."""
    is_table = hasattr(texts, "columns") and not hasattr(texts, "with_format")  # it would give its columns' names
    if is_table or isinstance(texts, bytes) or not is_iterable(texts):
        advice = ": give one of its columns" if is_table else f" {quoted(texts)}"
        raise NeuroCRFError(f"expected a text or an iterable of texts, and got the {type(texts).__name__}{advice}")


def checked_text(text: str) -> str:
    """Return the text, or raise if it cannot be encoded."""
    if not text.isascii() and (found := _SURROGATE.search(text)):
        shown = unless_hidden(ascii(text[:40]))
        raise NeuroCRFError(
            f"the text {shown} has half a character, {found[0]!a}, at {found.start()}: it was cut or misdecoded"
        )
    return text


def _entities(ignored: Sequence[str], prediction: Prediction) -> Entities:
    text = prediction.split.text
    entities = [
        {"entity_group": name, "score": score, "word": text[start:end], "start": start, "end": end}
        for start, end, kind, score in prediction.spans()
        if (name := kind or type_name(kind)) not in ignored
    ]
    if prediction.forced is not None:
        forced = set(prediction.forced)
        for entity in entities:
            entity["rule"] = bool(forced) and (entity["start"], entity["end"], entity["entity_group"]) in forced
    return entities
