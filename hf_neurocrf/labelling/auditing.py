"""Finding a corpus's likeliest wrong labels: those that a model, which has not learnt them, finds least probable."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from itertools import chain
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.corpus.highlighting import Highlighted, highlight, section
from hf_neurocrf.corpus.roles import id_fields
from hf_neurocrf.corpus.sources.coverage import with_some_share
from hf_neurocrf.corpus.sources.joining import one_corpus
from hf_neurocrf.data.example import Example, Passage
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.encoder_names import SMALL_ENCODERS
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import check_positive, checked_layers
from hf_neurocrf.messages import argument, shortened
from hf_neurocrf.runtime.core import Core, Job
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.entities import TextTagger
from hf_neurocrf.runtime.evaluation import warn_of_missing_input
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.prediction import Asked, Decoded
from hf_neurocrf.tags.known import certain_tags
from hf_neurocrf.tags.layers import count_left_out
from hf_neurocrf.tags.offsets import over_characters
from hf_neurocrf.tags.schemes import Scheme, scheme_of_data, scheme_of_held_out
from hf_neurocrf.tags.scoring import labelled_spans
from hf_neurocrf.tags.spans import OUTSIDE, Span, parse_tag, type_name
from hf_neurocrf.text.splitting import Splitting, TokenRanges
from hf_neurocrf.training.preparing.examples import as_examples
from hf_neurocrf.training.preparing.layering import needed_layers, with_layers
from hf_neurocrf.training.preparing.passages import as_example, passages_of
from hf_neurocrf.training.preparing.run_data import RunData, Sentences
from hf_neurocrf.training.preparing.splitter_choice import choose_splitting
from hf_neurocrf.training.run_options import TrainingOptions

logger = logging.getLogger(__name__)

_ROWS_PER_CALL = 4096  # whose marginals are held at once
_FOLDS = 3
_FOLD_SETTINGS = {"save_strategy": "no", "logging_strategy": "no"}


@dataclass(frozen=True)
class Suspect:
    """A sentence, or a passage of a document, whose labels may be wrong.

    Attributes:
        sentence: the sentence's or document's number in the corpus, from 1.
        place: the file and the line or record at which it starts, if `read_corpus` read it.
        probability: the lowest probability that the model gives to one of its words' given labels.
        words: its words.
        given: the labelled spans that the model would not mark. Each has a `type`, its `text`, and a `start` and an
            `end` that count the sentence's words from 0, or a document's characters. A plain tag is a span of one word.
        suggested: the spans that the model would mark instead, in the same form.
        text: for a passage of a document, that passage as it is written; otherwise None.
        start: where the passage starts, counted as its spans are.
        ids: the fields that identify its record, such as an annotation tool's "id".
    """

    sentence: int
    place: str | None
    probability: float
    words: list[str]
    given: list[dict[str, Any]]
    suggested: list[dict[str, Any]]
    text: str | None = None
    start: int = 0
    ids: dict[str, Any] = field(default_factory=dict)

    def versions(self) -> list[tuple[str, Highlighted]]:
        """Return the passage twice, each under a caption: with the given spans marked, and with the suggested ones."""
        split = Splitting(breaks=()).join(self.words)
        text = split.text if self.text is None else self.text

        def placed(span: dict[str, Any]) -> dict[str, Any]:
            start, end = span["start"] - self.start, span["end"] - self.start
            if self.text is None:
                start, end = split.ranges[start][0], split.ranges[end - 1][1]
            return {"entity_group": span["type"], "start": max(start, 0), "end": min(end, len(text))}

        return [(side, highlight(text, map(placed, getattr(self, side)))) for side in ("given", "suggested")]

    def _repr_html_(self) -> str:
        return section(self.heading(), self.versions())

    def heading(self) -> str:
        """Return a line that says where the sentence is, and how probable its labels are."""
        ids = (shortened(f"{name} {value}") for name, value in self.ids.items())
        places = ", ".join(filter(None, [self.place, *ids]))
        row, place = "sentence" if self.text is None else "text", f" ({places})" if places else ""
        return f"{row} {self.sentence}{place}, probability {self.probability:.2g}"


class _Row(NamedTuple):
    """A passage, and where it stands in the corpus."""

    sentence: int
    passage: Passage


class _Dispute(NamedTuple):
    """A row whose spans are not the model's. The spans count the row's words, and are those that one side lacks."""

    probability: float
    row: _Row
    given: list[Span]
    suggested: list[Span]


def audit(
    sentences: Sentences,
    tagger: TextTagger | None = None,
    count: int = 100,
    *,
    scheme: str | None = None,
    folds: int | None = None,
    encoder: str | None = None,
    model_settings: Mapping[str, Any] | None = None,
    **training_arguments: Any,
) -> list[Suspect]:
    """List the sentences whose labels are likeliest to be wrong, worst first.

    A sentence is listed if the model would tag it otherwise, and is ranked by the lowest marginal probability of any
    label that it was given, in any layer of spans. A document is judged passage by passage. Unknown tags are not
    judged.

    Args:
        sentences: the corpus: a list of `Sentence`, or a `datasets` split.
        tagger: a model or a loaded bundle to judge by. It finds most if it was not trained on this corpus. Without
            one, the corpus is divided into folds, and each is judged by a model that is trained on the others.
        count: the most sentences to list.
        scheme: the scheme of the corpus's tags. By default it is recognised.
        folds: without a tagger, how many models to train; 3 by default.
        encoder: without a tagger, their encoder: "features" by default, "window" or "bilstm".
        model_settings: without a tagger, further arguments for `build_model`, such as `vectors`.
        **training_arguments: without a tagger, fields of `TrainingArguments`, such as `num_train_epochs` and `seed`.

    Returns:
        A `Suspect` for each, with its number, its words, and the given and suggested spans.

    Raises:
        NeuroCRFError: for bad data or settings, or for settings of training beside a tagger.

    Examples:
        >>> from hf_neurocrf import Sentence, audit
        >>> corpus = [Sentence(["Ada", "left"], ["B-PER", "O"])] * 20 + [Sentence(["Ada", "left"], ["O", "O"])]
        >>> [(row.sentence, row.given, row.suggested) for row in audit(corpus, num_train_epochs=20)]
        [(21, [], [{'type': 'PER', 'text': 'Ada', 'start': 0, 'end': 1}])]
    """
    check_positive(count, argument("count"))
    sentences = list(as_sentences(sentences, tagger.core.labels.scheme.name if tagger else scheme))
    sentences = list(with_some_share(one_corpus(sentences, scheme)))
    tags = [sentence.tags for sentence in sentences]
    if not any(chain.from_iterable(tags)):
        raise NeuroCRFError("no word has a known tag, so there is nothing to audit")
    token_ranges = tagger.core.ids.token_ranges if tagger else None
    if tagger:
        training = {"folds": folds, "encoder": encoder, "model_settings": model_settings, **training_arguments}
        if unused := [name for name, value in training.items() if value is not None]:
            raise NeuroCRFError(f"{argument(unused[0])} is for cross-validation, and a model was given")
        core = tagger.core
        found, splitting = scheme_of_held_out(tags, core.labels.data_scheme, scheme), core.splitting
        warn_of_missing_input(core, examples := as_examples(sentences, found))
        _warn_of_missing_types(core, sentences, found)
        layers = core.labels.layers
        disputes = _disputes(core, _rows(with_layers(examples, layers), splitting, token_ranges), found)
    else:
        found = scheme_of_data(tags, scheme)
        splitting = choose_splitting(examples := as_examples(sentences, found), None)
        layers = checked_layers((model_settings or {}).get("span_layers")) or needed_layers(examples)
        rows = _rows(with_layers(examples, layers), splitting, None)
        options, settings = TrainingOptions(encoder or "features", adversarial=0), dict(model_settings or {})
        folds = _FOLDS if folds is None else folds
        disputes = _cross_validate(rows, found, folds, options, settings | {"span_layers": layers}, training_arguments)
    if unjudged := sum(count_left_out(example.spans, layers) for example in examples):
        logger.warning(f"spans that are not judged, since they overlap more deeply than the model marks: {unjudged:,}")
    worst = nsmallest(count, disputes, key=lambda dispute: (dispute.probability, dispute.row.sentence))
    return [_describe(dispute, sentences[dispute.row.sentence], splitting, token_ranges) for dispute in worst]


def _rows(examples: Sequence[Example], splitting: Splitting, token_ranges: TokenRanges | None) -> list[_Row]:
    by_example = (passages_of(example, index, splitting, token_ranges) for index, example in enumerate(examples))
    rows = (_Row(index, passage) for index, passages in enumerate(by_example) for passage in passages)
    return [row for row in rows if row.passage.words and row.passage.says_something]


def _cross_validate(
    rows: list[_Row],
    scheme: Scheme,
    folds: int,
    options: TrainingOptions,
    model_settings: Mapping[str, Any],
    training_arguments: Mapping[str, Any],
) -> Iterator[_Dispute]:
    """Deal the rows out in turn, so that each is judged by a model that has learnt the names of its own document."""
    from hf_neurocrf.inference.tagger import Tagger  # these load torch, which a given tagger may not need
    from hf_neurocrf.training.run import TrainingRun

    if options.encoder not in SMALL_ENCODERS:
        raise NeuroCRFError(f"{argument('encoder')} must be one of {', '.join(SMALL_ENCODERS)}; or give a model")
    if not (isinstance(folds, Integral) and 2 <= folds <= len(rows)):
        raise NeuroCRFError(
            f"{argument('folds')} must be at least 2, and at most the number of sentences, {len(rows):,}; got {folds!r}"
        )
    examples = [as_example(row.passage, scheme) for row in rows]
    for fold in range(folds):
        logger.info(f"fold {fold + 1} of {folds}")
        data = RunData([each for index, each in enumerate(examples) if index % folds != fold], [], None, scheme)
        with TemporaryDirectory() as folder:
            run = TrainingRun(data, Path(folder), options, model_settings, _FOLD_SETTINGS | dict(training_arguments))
            model, _ = run.fit()
        yield from _disputes(Tagger(model, run.tokenizer).core, rows[fold::folds], scheme)


def _disputes(core: Core, rows: list[_Row], scheme: Scheme) -> Iterator[_Dispute]:
    own = core.labels.scheme
    ids = {own.meaning(label): index for index, label in enumerate(core.labels.tags)}
    for first in range(0, len(rows), _ROWS_PER_CALL):
        group = rows[first : first + _ROWS_PER_CALL]
        passages = [row.passage for row in group]
        columns = [{name: each.columns[name] for name in core.columns if name in each.columns} for each in passages]
        job = Job([each.words for each in passages], columns, None, Decoding(), None)
        if core.splitting.context:
            job = job._replace(documents=[each.document for each in passages])
        for row, decoded in zip(group, core.decode(job, Asked(tags=own, marginals=True)), strict=True):
            layers = list(zip(row.passage.layers, decoded.layers or [decoded], strict=True))
            given, suggested = set[Span](), set[Span]()
            for passage, layer in layers:
                gold, tags = certain_tags(passage.possible_tags(scheme)), layer.tags
                # Both sides pass through the other's scheme, since IO cannot keep two spans apart.
                given.update(*labelled_spans([own.write(scheme.read(gold), len(gold))], [gold], own, False))
                suggested.update(*labelled_spans([scheme.write(own.read(tags), len(tags))], [gold], scheme, False))
            known = row.passage.known
            if known.marked is not None:  # a span that was left open is no mistake, unless a given one is in its way
                missed = given - suggested
                in_the_way = {span for span in suggested if any(a < span.stop and span.start < b for a, b, _ in missed)}
                suggested = {*known.judged(suggested, given), *in_the_way}
            if given != suggested:
                probability = min(_least_probability(passage, layer, core.labels, ids) for passage, layer in layers)
                yield _Dispute(probability, row, sorted(given - suggested), sorted(suggested - given))


def _least_probability(passage: Passage, decoded: Decoded, labels: Labels, ids: Mapping[Any, int]) -> float:
    """Return the lowest marginal of a word's given label in one layer. `ids` are the labels', by their meaning."""
    open_labels = {label for label in labels.tags if passage.known.share(parse_tag(label).type or "") < 1}
    # Beside an unknown tag, a word may have one of several labels. One that the model lacks counts 0.
    return min(
        float(sum(marginal[ids[label]] for label in map(labels.scheme.meaning, fitting) if label in ids))
        for marginal, tags in zip(np.asarray(decoded.marginals), passage.possible_tags(labels.scheme), strict=True)
        for fitting in [tags | open_labels if OUTSIDE in tags else tags]
        if fitting
    )


def _warn_of_missing_types(core: Core, sentences: Sentences, scheme: Scheme) -> None:
    known = {parse_tag(label).type if scheme.has_spans else label for label in core.labels.tags}
    missing = Counter(span.type for each in sentences for span in scheme.read(each.tags) if span.type not in known)
    if missing:
        counts = shortened(", ".join(f"{name} ({count:,})" for name, count in missing.most_common()))
        logger.warning(f"the model cannot mark {counts}, so those are listed first")


def _describe(dispute: _Dispute, sentence: Sentence, splitting: Splitting, token_ranges: TokenRanges | None) -> Suspect:
    probability, (index, passage), *sides = dispute
    first = passage.first_unit
    given, suggested = ([Span(start + first, stop + first, kind) for start, stop, kind in side] for side in sides)
    written: str | None = None
    if source := sentence.annotation:
        ranges = splitting.split(source.text, token_ranges).ranges
        disputed, suggested = over_characters(given, ranges), over_characters(suggested, ranges)
        # The model saw a span widened to whole units, or cut at a break. It is shown as the file has it.
        given = [span for span in source.spans if _is_among(span, disputed, source.spans)]
        first, last = ranges[first][0], ranges[first + len(passage.words) - 1][1]
        written = source.text[first:last]

    def shown(span: Span) -> dict[str, Any]:
        start, end, kind = span
        text = source.text[start:end] if source else " ".join(sentence.words[start:end])
        return {"type": type_name(kind), "text": text, "start": start, "end": end}

    labelled, predicted = [*map(shown, given)], [*map(shown, suggested)]
    ids = id_fields(sentence.source.ids if sentence.source else sentence.notes)
    return Suspect(
        index + 1, sentence.place, probability, list(passage.words), labelled, predicted, written, first, ids
    )


def _is_among(span: Span, disputed: Sequence[Span], written: Sequence[Span]) -> bool:
    """Tell whether a span of a file is one of the `disputed`, or what one was made from that the file does not have."""
    changed = (each for each in disputed if each.type == span.type and each not in written)
    return span in disputed or any(span.start < stop and start < span.stop for start, stop, _ in changed)
