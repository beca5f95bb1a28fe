"""Finding where records keep their labels: as spans in a field of any name, as tags in a string, or as markup."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hf_neurocrf.corpus.formats.inline import markup_style, without_markup
from hf_neurocrf.corpus.given_spans import spans_in
from hf_neurocrf.corpus.roles import (
    SPAN_NAMES,
    TAG_NAMES,
    WORD_NAMES,
    Request,
    Role,
    is_among,
    named_column,
)
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.json_reading import LIST, parse_list
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.messages import argument, listed

Record = Mapping[str, Any]

_TAG = r"(O|[BIESLU]-[^\s,]+|[^\s,]+-[BIESLU])"
TAGS = re.compile(rf" *{_TAG}[ ,]+{_TAG}([ ,]|$)")  # the start of a string of tags


class Labels(NamedTuple):
    """How to read a file's records: the request, with their fields chosen, and what to make of each at its place."""

    request: Request
    rewrite: Callable[[Record, str], Record] = lambda record, _: record
    is_markup: bool = False


class _Sample:
    """A file's first records, and the fields that its options or the usual names give."""

    def __init__(self, records: Sequence[Record], request: Request, place: str) -> None:
        self.request, self.place = request, place
        self.first = list(records[0])
        self.names = list(dict.fromkeys(name for record in records for name in record))
        strings = {n: [value for each in records if isinstance(value := each.get(n), str)] for n in self.names}
        self.lists = [name for name, own in strings.items() if any(own) and all(map(LIST.fullmatch, filter(None, own)))]
        self.records = [self.parsed(record) for record in records]
        self.texts = {
            name: own for name, own in strings.items() if any(isinstance(r.get(name), str) for r in self.records)
        }
        word, tag = request.roles[:2]
        self.words, self.tags = self.field(word._replace(usual=(*word.usual, *TEXT_NAMES))), self.field(tag)
        self.has_lists = any(isinstance(record.get(self.tags), list) for record in self.records)
        self.has_spans = tag.chosen is None and any(is_among(name, SPAN_NAMES) for name in self.names)

    def field(self, role: Role) -> Any:
        """Return the name of a role's field, or None."""
        for names in (self.first, self.names):
            if (index := named_column(role, names, self.place)) is not None:
                return names[index]
        return None

    def parsed(self, record: Record, _place: str = "") -> Record:
        """Return a record with a list in place of each string that spells one."""
        lists = {name: parse_list(record[name]) for name in self.lists if isinstance(record.get(name), str)}
        return {**record, **lists} if lists else record

    def choosing(self, words: Any, tags: Any, **changes: Any) -> Request:
        """Return the request with these fields chosen."""
        word, tag, *others = self.request.roles
        return replace(self.request, roles=[word._replace(chosen=words), tag._replace(chosen=tags), *others], **changes)


def find_labels(records: Sequence[Record], request: Request, place: str) -> Labels | None:
    """Work out how a file's first records hold their labels. Return None if each may as well be a word and a tag."""
    sample = _Sample(records, request, place)
    found = _as_spans(sample) or _as_spaced_tags(sample) or _as_markup(sample)
    has_lists = sample.lists and any(isinstance(record.get(sample.words), list) for record in sample.records)
    return found or (Labels(request, sample.parsed) if has_lists or sample.has_lists or sample.has_spans else None)


def _as_spans(sample: _Sample) -> Labels | None:
    """Spans under a usual name come first, and then those in the only field that has any."""
    keys, (word, tag, *_) = sample.request.span_keys, sample.request.roles
    usual = [sample.tags] if tag.chosen else [name for name in sample.names if is_among(name, SPAN_NAMES, TAG_NAMES)]
    others = (
        []
        if tag.chosen or (sample.has_lists and not sample.has_spans)
        else [n for n in sample.names if not is_among(n, WORD_NAMES)]
    )
    found = [name for name in {*usual, *others} if any(any(spans_in(r.get(name), keys)) for r in sample.records)]
    fields = [name for name in found if name in usual] or [name for name in found if not name.startswith("data_")]
    if not fields:
        return None
    if fields[0] not in usual and (len(fields) > 1 or sample.has_spans):
        choose = argument(tag.argument_name)
        raise NeuroCRFError(f"{sample.place}: there are spans in {listed(fields)}: say which to read with {choose}")
    chosen = word.chosen
    if sample.words is None and chosen is None:  # the text is the only string that is long enough for most spans
        ends = [(record, span.stop) for record in sample.records for span in spans_in(record.get(fields[0]), keys)]
        long = [n for n in sample.texts if 2 * sum(len(str(r.get(n, ""))) >= end for r, end in ends) > len(ends)]
        if len(long) > 1:
            choose = argument("Columns(word=NAME)")
            raise NeuroCRFError(f"{sample.place}: any of {listed(long)} may be the text: say which with {choose}")
        chosen = long[0] if long else None
    return Labels(sample.choosing(chosen, tag.chosen, span_fields=fields), sample.parsed)


def _as_spaced_tags(sample: _Sample) -> Labels | None:
    """The words are one string with spaces, and the tags are another, or a list."""
    texts, words, tags, (word, tag, *others) = dict(sample.texts), sample.words, sample.tags, sample.request.roles

    def matches(name: str) -> int:
        return sum(len(_split(a)) == len(_split(b)) > 1 for a, b in zip(texts[name], texts[tags], strict=False))

    if sample.has_lists and words in texts:
        lists = (record[tags] for record in sample.records if isinstance(record.get(tags), list))
        texts[tags] = [" ".join(str(each) for each in own if isinstance(each, str | int)) for own in lists]
    if sample.has_spans or (sample.has_lists and tags not in texts) or len(texts) < 2:
        return None
    if tags not in texts and tag.chosen is None:
        tags = max(reversed(texts), key=lambda name: any(map(TAGS.match, texts[name])))
    if tags in texts and words is None and word.chosen is None:
        words = max((name for name in texts if name != tags), key=matches)
    if not {words, tags} <= texts.keys() or words == tags or texts[words] == texts[tags]:
        return None
    # A record may also be one word, or one text with its category. Either may hold a space, but seldom do both.
    if not any(map(TAGS.match, texts[tags])) and (
        2 * matches(words) <= len(texts[tags]) or markup_style(texts[tags])[1]
    ):
        return None
    spaced = {words, tags, *map(sample.field, others)}
    return Labels(
        sample.choosing(words, tags),
        lambda record, _: {
            name: _split(value) if name in spaced else value for name, value in sample.parsed(record).items()
        },
    )


def _as_markup(sample: _Sample) -> Labels | None:
    """The text is the field in which most records have markup."""
    request = sample.request
    names = [name for name in sample.texts if request.roles[0].chosen is None or name == sample.words]
    styles = {name: markup_style(sample.texts[name]) for name in names if not is_among(name, WORD_NAMES)}
    name = max(styles, key=lambda name: styles[name][1], default="")
    if sample.has_spans or sample.has_lists or request.roles[0].name != "word" or not (name and styles[name][1]):
        return None

    def rewrite(record: Record, place: str) -> Record:
        others = {key: value for key, value in record.items() if key != name}
        return others | without_markup(str(record.get(name) or ""), styles[name][0], place, request)

    return Labels(sample.choosing(None, None), rewrite, is_markup=True)


def _split(value: Any) -> Any:
    """Split a string at its spaces and tabs, but not at no-break spaces, and one of tags at commas too."""
    if not isinstance(value, str):
        return value
    return re.findall(r"[^ ,]+" if "," in value and TAGS.match(value) else r"[^ \t\r\n]+", value)
