"""Tags, spans and their posteriors for sentences of split words, and a tagger's scores on labelled data."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from math import exp
from typing import Any

from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.runtime.core import Core, FixedTags, Job
from hf_neurocrf.runtime.decoding import VITERBI, Decoding
from hf_neurocrf.runtime.evaluation import evaluate
from hf_neurocrf.runtime.prediction import Asked, Decoded
from hf_neurocrf.runtime.rules.facts import find_facts
from hf_neurocrf.runtime.rules.rule_set import Rules, joined_rules
from hf_neurocrf.tags.calibration import Calibration
from hf_neurocrf.tags.scoring import Scores
from hf_neurocrf.tags.spans import UNKNOWN, Span
from hf_neurocrf.text.features.hand_features import Words
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.text.token_ids import SentenceColumns

logger = logging.getLogger(__name__)

WordLists = Iterable[Words | Sentence]


class SplitWordsTagger:
    """The methods of every tagger that take split words or labelled sentences.

    Args:
        core: what tags the words.

    Attributes:
        rules: the `Rules` that every call keeps to, or None. A bundle has those that it was exported with.
    """

    def __init__(self, core: Core) -> None:
        self.core, self._has_warned = core, False
        self.rules: Rules | None = None

    @property
    def types(self) -> list[str]:
        """The types of span that the model or its `rules` mark."""
        return sorted({*self.core.labels.types, *(self.rules.types if self.rules else ())})

    def with_own_rules(self, decoding: Decoding) -> Decoding:
        """Return the decoding with this tagger's `rules` too, or raise if it has rules that the model cannot keep."""
        if self.rules is not None:
            decoding = replace(decoding, rules=joined_rules(self.rules, decoding.rules))
        if decoding.rules:
            decoding.check(self.core.labels)
        return decoding

    @property
    def splitting(self) -> Splitting:
        """How the pipeline and `evaluate` split raw text. It starts as the model's own, and may be assigned."""
        return self.core.splitting

    @splitting.setter
    def splitting(self, splitting: Splitting) -> None:
        self.core.splitting = splitting

    def tag(
        self,
        sentences: WordLists,
        columns: SentenceColumns | None = None,
        *,
        decoding: Decoding = VITERBI,
        fixed: FixedTags | None = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[str]]:
        """Tag each word.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            decoding: the decoder, with any bias and threshold.
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            Each sentence's tags, in the scheme of the training data. Of spans that overlap they hold the outermost,
            with a warning: `scored_spans` returns them all.
        """
        job = self._job(sentences, columns, decoding, fixed, documents)
        found = self.core.decode(job, Asked(tags=self.core.labels.data_scheme))
        self._warn_of_inner_spans(found)
        return [list(decoded.tags) for decoded in found]

    def n_best(
        self,
        sentences: WordLists,
        n: int,
        columns: SentenceColumns | None = None,
        *,
        decoding: Decoding = VITERBI,
        fixed: FixedTags | None = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[tuple[list[str], float]]]:
        """Find each sentence's `n` most probable lists of tags, or all of them if fewer are legal.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            n: how many to find.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            decoding: any bias and threshold. The decoder must be "viterbi".
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            For each sentence, pairs of its tags, in the training data's scheme, and their probability, best first.
        """
        job = self._job(sentences, columns, decoding, fixed, documents)
        ranked = self.core.rank_paths(job, Asked(tags=self.core.labels.data_scheme), n)
        self._warn_of_inner_spans(path.decoded for paths in ranked for path in paths)
        return [[(list(path.decoded.tags), exp(path.log_prob)) for path in paths] for paths in ranked]

    def scored_words(
        self,
        sentences: WordLists,
        columns: SentenceColumns | None = None,
        *,
        decoding: Decoding = VITERBI,
        fixed: FixedTags | None = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[tuple[str, float, int]]]:
        """Tag each word, and give the posterior probability of its label.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            decoding: the decoder and any bias. Every word is returned, whatever the threshold.
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            For each word of each sentence: the model's own label, its probability, and the word's first token's index.
            Of a model with several layers of spans, it is the label in the outermost span that the word is in.
        """
        job = self._job(sentences, columns, decoding, fixed, documents)
        return [list(decoded.labels) for decoded in self.core.decode(job, Asked(labels=True))]

    def scored_spans(
        self,
        sentences: WordLists,
        columns: SentenceColumns | None = None,
        *,
        decoding: Decoding = VITERBI,
        fixed: FixedTags | None = None,
        documents: Sequence[Hashable] | None = None,
    ) -> list[list[tuple[Span, float]]]:
        """Find each sentence's spans, and give the probability of exactly each span. With plain tags, each word is one.

        Args:
            sentences: each a list of words, or a `Sentence`, whose tags are not looked at.
            columns: for each sentence, any columns that the model was trained with, such as `{"pos": [...]}`.
            decoding: the decoder, with any bias and threshold.
            fixed: for each sentence, the tag or type that each word must have, or None for a free word.
            documents: for a model that was trained with `context`, a name for the document of each sentence.

        Returns:
            For each sentence, pairs of a `Span(start, stop, type)`, which counts words, and its probability.
        """
        job = self._job(sentences, columns, decoding, fixed, documents)
        found = self.core.decode(job, Asked(spans=True))
        return [[(Span(start, stop, kind), score) for start, stop, kind, score in each.spans] for each in found]

    def evaluate(
        self,
        sentences: Iterable[Sentence],
        scheme: str | None = None,
        strict: bool = False,
        *,
        decoding: Decoding = VITERBI,
    ) -> tuple[Scores, list[list[str]]]:
        """Tag labelled sentences, and score the result against their own tags.

        A text with character spans is tagged from that text, as the pipeline would tag it, and scored by offsets.

        Args:
            sentences: any iterable of `Sentence`, or a `datasets` split.
            scheme: the scheme of their tags. By default it is recognised.
            strict: whether to count only spans that are written as the scheme says. By default spans are read as
                conlleval reads them.
            decoding: the decoder, with any bias and threshold.

        Returns:
            The `Scores`, such as `f1`, and each sentence's predicted tags in the sentences' own scheme.
        """
        found = evaluate(self.core, _labelled(sentences), scheme, strict, self.with_own_rules(decoding))
        return found.scores, found.tags

    def calibration(
        self, sentences: Iterable[Sentence], scheme: str | None = None, *, decoding: Decoding = VITERBI
    ) -> Calibration:
        """Tag labelled sentences, and measure whether the spans' scores tell how often they are right.

        Args:
            sentences, scheme, decoding: as `evaluate` takes them.

        Returns:
            The `Calibration`: its `error`, the `bins` of a reliability diagram, and precision and recall at `cutoffs`.
        """
        decoding = self.with_own_rules(decoding)
        return evaluate(self.core, _labelled(sentences), scheme, False, decoding, temperatures=[1.0]).calibration()

    def _warn_of_inner_spans(self, found: Iterable[Decoded]) -> None:
        """Say that tags lack some spans, the first time that they do."""
        if self.core.labels.layers > 1 and not self._has_warned and any(decoded.inner for decoded in found):
            self._has_warned = True
            logger.warning(
                "one tag for each word cannot hold spans inside spans, so the tags have only the outermost: "
                "entities, as in JSON, have them all"
            )

    def _job(
        self,
        sentences: Any,
        columns: SentenceColumns | None,
        decoding: Decoding,
        fixed: FixedTags | None,
        documents: Sequence[Hashable] | None,
    ) -> Job:
        """Describe a call. A `Sentence` brings its own columns and document, if the model takes them."""
        sentences = _listed(sentences, "sentences")
        columns, fixed, documents = (
            None if given is None else _listed(given, name)
            for name, given in [("columns", columns), ("fixed tags", fixed), ("documents", documents)]
        )
        kinds = set(map(type, sentences))
        if not kinds <= {list, tuple, Sentence}:
            sentences = [each if isinstance(each, Sentence | str) else _listed(each, "words") for each in sentences]
        if any(issubclass(kind, Sentence) for kind in kinds):
            given = [
                each if isinstance(each, Sentence) else Sentence(each, [UNKNOWN] * len(each)) for each in sentences
            ]
            sentences, taken = [each.words for each in given], self.core.columns
            if columns is None:
                columns = [{name: each.columns[name] for name in taken if name in each.columns} for each in given]
            if documents is None and self.splitting.context:
                documents = [each.document for each in given]
        job = Job(sentences, columns, None, self.with_own_rules(decoding), fixed, documents=documents)
        if rules := job.decoding.rules:
            self.core.check(job)
            by_row = zip(sentences, fixed or repeat(None), strict=False)
            wholes = (
                (replace(self.splitting.join(words), passages=[slice(0, len(words))]), tags) for words, tags in by_row
            )
            job = job._replace(facts=[find_facts(rules, *whole)[1][0] for whole in wholes])
        return job


def is_iterable(given: Any) -> bool:
    """Tell whether a loop can read this, which it can through `__getitem__` too."""
    return isinstance(given, Iterable) or hasattr(given, "__getitem__")


def _listed(given: Any, name: str) -> list[Any]:
    """Read an iterable once, since a generator cannot be read again."""
    if isinstance(given, str | bytes | Mapping) or not is_iterable(given):
        raise NeuroCRFError(
            f"give a list or another iterable of {name}, and not the {type(given).__name__} {given!r:.60}"
        )
    return list(given)


def _labelled(given: Any) -> Sequence[Sentence]:
    if hasattr(given, "column_names"):  # a dataset
        return given
    sentences = _listed(given, "sentences")
    for each in sentences:
        if not isinstance(each, Sentence):
            raise NeuroCRFError(f"scoring needs the right tags: give each sentence as a Sentence, not as {each!r:.60}")
    return sentences
